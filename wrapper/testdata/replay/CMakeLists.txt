# A program that makes given runs of the model "flow", in the folder PACKAGE.
cmake_minimum_required(VERSION 3.18)
project(replay LANGUAGES CXX)
set(CMAKE_CXX_STANDARD 17)

add_subdirectory("${PACKAGE}" flow)
add_executable(replay replay.cpp)
target_include_directories(replay PRIVATE "${PACKAGE}")
target_link_libraries(replay PRIVATE aotpack::flow ${CMAKE_DL_LIBS})
