/* The lists of rewrites, in order of preference. */
#include "compile/rewrites/rewrites.h"

const tn_rewrite tn_follow_views = {0};

tn_rewrite_lists tn_target_rewrites(bool is_finite)
{
    static const tn_rewrite *const none[] = {NULL};
    (void)is_finite;
    return none;
}

tn_rewrite_lists tn_target_merges(bool is_finite)
{
    return tn_target_rewrites(is_finite);
}

bool tn_is_view(const tn_node *node)
{
    return tn_is(node, "Reshape") || tn_is(node, "Flatten") || tn_is(node, "Squeeze") ||
           tn_is(node, "Unsqueeze");
}
