#include "schema/partition_history.h"

#include "change/partition.h"

void partition_history_continue(Table *now, const Table *before, const Catalogue *catalogue, uint64_t revision,
                                Position head) {
        const PartitionTree *old = before ? before->partitions : NULL;
        PartitionTree *tree = now->partitions;

        if (!tree)
                return;
        partition_tree_keep_history(tree, old);
        if (partition_tree_same_members(tree, old))
                return;

        tree->revision = revision;
        tree->since = head;

        _cleanup_free_ const Partition **matches = old ? partition_tree_match(old, tree) : NULL;
        for (size_t i = 0; old && i < old->n_members; i++) {
                uint64_t id = old->members[i].id;

                if (matches[i])
                        continue;
                tree->departed_at = head;
                if (!partition_tree_find(tree, id))
                        *ARRAY_ADD(tree->former, tree->n_former) =
                                (FormerPartition){id, head, .is_detached = catalogue_find(catalogue, id)};
        }
}

void partition_history_prune(Table *table, const ExtractorRecord *ring) {
        PartitionTree *tree = table->partitions;

        if (tree && tree->revision <= ring->schema_revision && tree->departed_at <= ring->position)
                tree->n_former = 0;
}
