"""Nodes that reshape items' fields, and lists of items."""

_BASE = "n8n-nodes-base"

NODES = {
    f"{_BASE}.set": f"{__name__}.set:Set",
    f"{_BASE}.splitOut": f"{__name__}.split_out:SplitOut",
    f"{_BASE}.aggregate": f"{__name__}.aggregate:Aggregate",
    f"{_BASE}.sort": f"{__name__}.sort:Sort",
    f"{_BASE}.summarize": f"{__name__}.summarize:Summarize",
    f"{_BASE}.removeDuplicates": f"{__name__}.remove_duplicates:RemoveDuplicates",
    f"{_BASE}.renameKeys": f"{__name__}.rename_keys:RenameKeys",
    f"{_BASE}.itemLists": f"{__name__}.item_lists:ItemLists",
    f"{_BASE}.compareDatasets": f"{__name__}.compare_datasets:CompareDatasets",
}
