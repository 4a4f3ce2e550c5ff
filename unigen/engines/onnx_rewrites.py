"""Changes to an exported graph that leave its results as they are."""

from collections import defaultdict

import numpy as np
import onnx_ir
from onnx_ir import Value
from onnx_ir.passes import common

MOVES = ("Gather", "Reshape")  # they only copy values, whatever their type
BY_HEAD = (0, 2, 1, 3)  # between (batch, time, heads, size) and (batch, heads, time, size)


def rewrite(model: onnx_ir.Model) -> None:
    """A cached step has hundreds of operators, and most of them take longer to start than to run."""
    quantise_early(model.graph)
    attend_flat(model.graph)
    attend_in_tiles(model.graph)
    skip_reshapes(model.graph)
    common.DeduplicateInitializersPass(size_limit=2**15)(model)
    common.CommonSubexpressionEliminationPass()(model)
    join_products(model.graph)
    model.graph.sort()
    common.RemoveUnusedNodesPass()(model)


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


def _input_of(value: Value | None, operator: str) -> Value | None:
    """What a reshape, or a transposition by head, made `value` from."""
    node = value and value.producer()
    fits = node and node.op_type == operator and tuple(node.attributes.get_ints("perm", BY_HEAD)) == BY_HEAD
    return node.inputs[0] if node and fits else None


def attend_flat(graph: onnx_ir.Graph) -> None:
    """Let attention split and join its heads itself, where the graph does only that around it."""
    for node in list(graph):
        if node.op_type != "Attention" or len(after := node.outputs[0].consumers()) != 1:
            continue
        split, (joined,) = node.inputs[:3], after[0].outputs[:1]
        flat = [_input_of(_input_of(own, "Transpose"), "Reshape") for own in split]
        shapes = [own.shape for own in (*split, *flat) if own and own.shape]
        if [len(shape) for shape in shapes] != [4, 4, 4, 3, 3, 3] or not _input_of(joined, "Transpose"):
            continue
        heads = [count for shape in shapes[:2] if isinstance(count := shape[1], int)]
        if len(heads) < 2 or any(
            user.op_type != "Reshape" or user.outputs[0].shape != shapes[3] for user in joined.consumers()
        ):
            continue
        for place, own in enumerate(flat):
            node.replace_input_with(place, own)
        for name, count in zip(("q_num_heads", "kv_num_heads"), heads, strict=True):
            node.attributes.add(onnx_ir.AttrInt64(name, count))
        node.outputs[0].shape = shapes[3]
        for user in joined.consumers():
            user.replace_input_with(0, node.outputs[0])


def attend_in_tiles(graph: onnx_ir.Graph) -> None:
    """Without a mask, as in Whisper's encoder, another operator never holds all the scores at once."""
    for node in graph:
        own = node.attributes
        if node.op_type != "Attention" or any(node.inputs[3:]) or own.get_int("is_causal"):
            continue
        if (heads := own.get_int("q_num_heads")) and heads == own.get_int("kv_num_heads"):
            scale = own.get_float("scale", 0.0)  # zero stands for the usual one
            node.domain, node.op_type, node.version = "com.microsoft", "MultiHeadAttention", 1
            own.clear()
            own.add(onnx_ir.AttrInt64("num_heads", heads))
            own.add(onnx_ir.AttrFloat32("scale", scale))
            graph.opset_imports[node.domain] = 1


def skip_reshapes(graph: onnx_ir.Graph) -> None:
    """Drop the reshapes that only lead back to the shape that they began with."""
    for node in list(graph):
        result = source = node.outputs[0]
        while earlier := _input_of(source, "Reshape"):
            source = earlier
            is_known = source.shape is not None and not source.shape.has_unknown_dim()
            if is_known and source.shape == result.shape and not result.is_graph_output():
                result.replace_all_uses_with(source)


def join_products(graph: onnx_ir.Graph) -> None:
    """Layers that read the same frames, such as queries, keys and values, quantise and multiply them once."""
    groups = defaultdict(list)
    for node in graph:
        if node.domain == "unigen":
            groups[node.op_type, node.inputs[0]].append(node)

    def constant(name: str, array: np.ndarray) -> Value:
        graph.register_initializer(value := onnx_ir.val(name, const_value=onnx_ir.tensor(array, name=name)))
        return value

    for (operator, frames), nodes in groups.items():
        if len(nodes) == 1:
            continue
        name = f"{nodes[0].name}.joined"
        weights, steps = (
            [own.const_value.numpy() for node in nodes if (own := node.inputs[place]) and own.const_value]
            for place in (1, 2)
        )
        inputs = constant(f"{name}.weight", np.hstack(weights)), constant(f"{name}.steps", np.hstack(steps))
        product = onnx_ir.node(operator, [frames, *inputs], domain="unigen")
        widths = constant(f"{name}.widths", np.array(list(map(len, steps)), np.int64))
        parts = onnx_ir.node("Split", [product.outputs[0], widths], {"axis": -1}, num_outputs=len(nodes))
        graph.insert_before(nodes[0], [product, parts])
        onnx_ir.convenience.replace_all_uses_with(
            [node.outputs[0] for node in nodes], parts.outputs, replace_graph_outputs=True
        )
        for node, part in zip(nodes, parts.outputs, strict=True):
            part.type, part.shape = node.outputs[0].type, node.outputs[0].shape
