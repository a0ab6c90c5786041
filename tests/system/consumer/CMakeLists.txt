# A user's project, which the test of the installed package builds.
cmake_minimum_required(VERSION 3.25)
project(consumer CXX)
find_package(learnd 0.1 REQUIRED)
add_executable(consumer main.cc)
target_link_libraries(consumer PRIVATE learnd::client)
