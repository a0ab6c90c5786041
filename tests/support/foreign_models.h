#pragma once

// The smallest models of XGBoost and LightGBM that test a number and a category.

namespace learnd {

inline constexpr char kXgboost[] = R"({"learner": {"feature_names": ["NaN \"a", "c"],
"learner_model_param": {"base_score": "5E-1", "num_class": "0", "num_feature": "2"},
"objective": {"name": "reg:squarederror"},
"gradient_booster": {"name": "gbtree", "model": {
"gbtree_model_param": {"num_trees": "1"}, "tree_info": [0], "trees": [{
"left_children": [1,-1,3,-1,-1], "right_children": [2,-1,4,-1,-1], "split_indices": [0,0,1,0,0],
"split_conditions": [1E-1,1,NaN,2,3], "default_left": [false,false,true,false,false],
"split_type": [0,0,1,0,0], "sum_hessian": [9,4,5,2,3], "categories": [31,64],
"categories_nodes": [2], "categories_segments": [0], "categories_sizes": [2]}]}}}})";

inline constexpr char kLightGbm[] = R"(tree
version=v4
num_tree_per_iteration=1
max_feature_idx=1
objective=regression
feature_names=a c
tree_sizes=300

Tree=0
num_leaves=3
split_feature=0 1
threshold=0.1 0
decision_type=4 1
left_child=-1 -3
right_child=1 -2
leaf_value=1.5 2.5 3.5
leaf_count=4 2 3
internal_count=9 5
cat_boundaries=0 3
cat_threshold=2147483648 0 1
is_linear=0

end of trees
)";

}  // namespace learnd
