// Every pointwise op. An op named `x` is `float_x` on floats and `int_x` on the other types.
//
// Ops join conditions with `&` and `|`, as the short-circuit forms branch. A reduction repeats its
// program up to 64 times in a loop, and each short branch there about doubles the time and the
// memory that SwiftShader takes to compile it.

#include "ops/cast.wgsl"
#include "ops/division.wgsl"
#include "ops/exponential.wgsl"
#include "ops/float.wgsl"
#include "ops/integer.wgsl"
#include "ops/power.wgsl"
#include "ops/random.wgsl"
#include "ops/special.wgsl"
#include "ops/trigonometric.wgsl"
