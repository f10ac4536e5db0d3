# A program that uses plantest.ToyListener, in the folder PACKAGE.
cmake_minimum_required(VERSION 3.18)
project(listener LANGUAGES CXX)
set(CMAKE_CXX_STANDARD 17)

add_subdirectory("${PACKAGE}" toy)
add_executable(listener main.cpp)
target_include_directories(listener PRIVATE "${PACKAGE}")
target_link_libraries(listener PRIVATE aotpack::toy ${CMAKE_DL_LIBS})
