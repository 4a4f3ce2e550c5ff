"""Changes to an exported graph that leave its results as they are."""

import onnx_ir

MOVES = ("Gather", "Reshape")  # they only copy values, whatever their type


def quantise_early(graph: onnx_ir.Graph) -> None:
    """Where a convolution's patches are gathered and then quantised, quantise first and gather bytes."""
    for node in list(graph):
        if node.op_type != "QuantizeLinear" or "axis" in node.attributes:
            continue
        moves, source = [], node.inputs[0]
        while source and (move := source.producer()) and move.op_type in MOVES:
            if len(source.uses()) > 1 or source.is_graph_output():
                break
            moves.append(move)
            source = move.inputs[0]
        if not any(move.op_type == "Gather" for move in moves):
            continue
        (levels,) = node.outputs
        levels.replace_all_uses_with(moves[0].outputs[0])
        node.replace_input_with(0, source)
        moves[-1].replace_input_with(0, levels)
        levels.shape = None
        for move in moves:
            move.outputs[0].type = levels.type
    graph.sort()
