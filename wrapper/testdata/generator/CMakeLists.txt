# A program that uses the model "toy", in the folder PACKAGE, and maybe "prices" from an earlier
# release, in the folder EARLIER.
cmake_minimum_required(VERSION 3.18)
project(generator LANGUAGES CXX)
set(CMAKE_CXX_STANDARD 17)

add_subdirectory("${PACKAGE}" toy)
add_executable(generator main.cpp states.cpp batches.cpp failures.cpp)
set_target_properties(generator PROPERTIES UNITY_BUILD ON)
target_include_directories(generator PRIVATE "${PACKAGE}")
if(EARLIER)
  add_subdirectory("${EARLIER}" prices)
  target_compile_definitions(generator PRIVATE WITH_EARLIER_RELEASE)
  target_link_libraries(generator PRIVATE aotpack::prices)
endif()
target_link_libraries(generator PRIVATE aotpack::toy ${CMAKE_DL_LIBS} pthread)
