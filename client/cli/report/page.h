#pragma once

#include <string>

#include "client/types.h"

namespace learnd::client {

// One HTML file that needs no other, from the findings of a report. `model` may be empty.
std::string ReportPage(const std::string& model, const Job& job);

// page.html with its scripts in place. The build defines it.
absl::string_view ReportTemplate();

}  // namespace learnd::client
