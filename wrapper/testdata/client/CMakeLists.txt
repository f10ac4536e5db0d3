# A program that uses the model "lookup", in the folder PACKAGE, as a server would.
cmake_minimum_required(VERSION 3.18)
project(client LANGUAGES CXX)
set(CMAKE_CXX_STANDARD 17)

add_subdirectory("${PACKAGE}" lookup)
add_executable(client main.cpp calls.cpp failures.cpp stress.cpp)
set_target_properties(client PROPERTIES UNITY_BUILD ON)
target_include_directories(client PRIVATE "${PACKAGE}")
target_link_libraries(client PRIVATE aotpack::lookup ${CMAKE_DL_LIBS} pthread)
