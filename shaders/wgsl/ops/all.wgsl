// Every pointwise op. An op named `x` is `float_x` on floats and `int_x` on the other types.
//
// Common ops avoid `&&` and `||`, which branch. A program repeats its ops for every lane, and
// SwiftShader takes over 10 GB to compile that many branches.

#include "ops/cast.wgsl"
#include "ops/division.wgsl"
#include "ops/exponential.wgsl"
#include "ops/float.wgsl"
#include "ops/integer.wgsl"
#include "ops/power.wgsl"
#include "ops/random.wgsl"
#include "ops/special.wgsl"
#include "ops/trigonometric.wgsl"
