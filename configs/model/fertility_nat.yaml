summary: One pass from source tokens repeated by their predicted fertilities.
model.heads: {fertility: {}}
decoder: fertility
