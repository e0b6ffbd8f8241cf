cmake_minimum_required(VERSION 3.15)
project(pools C)

add_library(pools STATIC src/max_pool.c src/window.c)
target_include_directories(pools PUBLIC include)
target_compile_definitions(pools PRIVATE TILE=8)
