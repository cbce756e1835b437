#pragma once

#include "graph/module.h"

// A file names each variable by a handle, and sets it in a graph that runs once. Here a variable is
// a state tensor of the one graph that uses it. Both work on graphs that call others by number.
namespace octavo::tflite {

// Nothing has checked the module yet. What cannot be resolved becomes unsupported. Returns whether
// it has emptied a graph that sets variables.
bool ResolveVariables(Module& module);

void AddVariableHandles(Module& module);

}  // namespace octavo::tflite
