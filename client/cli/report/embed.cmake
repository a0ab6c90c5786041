# Sets report_template to a generated source file that holds page.html with its scripts.
find_file(CHART_JS chart.min.js PATHS /usr/share/javascript/chart.js REQUIRED)
set(report ${CMAKE_CURRENT_LIST_DIR})
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS
  ${CHART_JS} ${report}/page.html ${report}/page.js)
file(READ ${CHART_JS} chart_script)
file(READ ${report}/page.js page_script)
file(READ ${report}/page.html page)
string(CONFIGURE "${page}" page @ONLY)
set(report_template ${CMAKE_CURRENT_BINARY_DIR}/report_template.cc)
file(CONFIGURE OUTPUT ${report_template} @ONLY CONTENT [[
#include "client/cli/report/page.h"
absl::string_view learnd::client::ReportTemplate() { return R"whole_page(@page@)whole_page"; }
]])
