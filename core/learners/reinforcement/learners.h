#pragma once

#include "core/model/catalog.h"

namespace learnd {

inline constexpr char kActionRole[] = "action";
inline constexpr char kRewardRole[] = "reward";
inline constexpr char kPropensityRole[] = "propensity";
inline constexpr char kStateRole[] = "state";
inline constexpr char kNextStateRole[] = "next_state";
inline constexpr char kDoneRole[] = "done";

// Both tasks give the outputs of PolicyRows, and have the optional role seed.

// Roles: action, reward, and optionally the propensity with which the action was chosen.
const Task& BanditTask();

// Roles: state, which is also the input, action, reward, next_state, and optionally done. For
// scoring: "bellman_error".
const Task& ControlTask();

CatalogEntry BanditEntry();
CatalogEntry QLearningEntry();

}  // namespace learnd
