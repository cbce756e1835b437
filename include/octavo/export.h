#pragma once

// Marks what the shared library exports. Everything else is private to it.
#define OCTAVO_API __attribute__((visibility("default")))
