# A user's project, which the test of the installed package builds.
cmake_minimum_required(VERSION 4.4)
project(consumer CXX)
find_package(learnd 0.1 REQUIRED)
add_executable(consumer main.cc)
target_link_libraries(consumer PRIVATE learnd::client)
