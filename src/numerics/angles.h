#pragma once

// Like those of functions.h, these give the same bits everywhere.
namespace octavo {

float Sin(float angle);
float Cos(float angle);
float Atan2(double y, double x);
float Acos(double x);

}  // namespace octavo
