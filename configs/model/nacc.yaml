summary: The same network as naus, which keeps to 50 characters unless a request gives another budget.
model.heads: {selection: {}}
decoder: {name: select, characters: 50}
