// Matrix units, and the entry point of the kernels that use them. A subgroup multiplies a left unit
// of UNIT_M by UNIT_K halves with a right one of UNIT_K by UNIT_N, into sums in f32.
//
// Operands pass through `octets`, eight halves to an element, and sums through `quads`. Such a
// kernel declares its sizes OCTETS and QUADS before it includes this.

#define LeftUnit coopmat<Half, gl_ScopeSubgroup, UNIT_M, UNIT_K, gl_MatrixUseA>
#define RightUnit coopmat<Half, gl_ScopeSubgroup, UNIT_K, UNIT_N, gl_MatrixUseB>
#define SumUnit coopmat<float, gl_ScopeSubgroup, UNIT_M, UNIT_N, gl_MatrixUseAccumulator>

layout(local_size_x_id = 0) in;

shared uvec4 octets[OCTETS];
shared vec4 quads[QUADS];

void put_octet(uint index, uvec4 words) { octets[index] = words; }

// A unit whose lines start `pitch` octets apart, and run along k or across it.
LeftUnit left_unit(uint first, uint pitch, bool along_k) {
    LeftUnit unit;
    if (along_k) {
        coopMatLoad(unit, octets, first, pitch, gl_CooperativeMatrixLayoutRowMajor);
    } else {
        coopMatLoad(unit, octets, first, pitch, gl_CooperativeMatrixLayoutColumnMajor);
    }
    return unit;
}

RightUnit right_unit(uint first, uint pitch, bool along_k) {
    RightUnit unit;
    if (along_k) {
        coopMatLoad(unit, octets, first, pitch, gl_CooperativeMatrixLayoutColumnMajor);
    } else {
        coopMatLoad(unit, octets, first, pitch, gl_CooperativeMatrixLayoutRowMajor);
    }
    return unit;
}

SumUnit no_sums() { return SumUnit(0.0); }
SumUnit multiply_add(LeftUnit a, RightUnit b, SumUnit c) { return coopMatMulAdd(a, b, c); }

// Sums whose rows start `pitch` quads apart.
void put_sums(uint first, uint pitch, SumUnit unit) {
    coopMatStore(unit, quads, first, pitch, gl_CooperativeMatrixLayoutRowMajor);
}

SumUnit get_sums(uint first, uint pitch) {
    SumUnit unit;
    coopMatLoad(unit, quads, first, pitch, gl_CooperativeMatrixLayoutRowMajor);
    return unit;
}

// Orders what the threads of one subgroup do to shared memory.
void unit_barrier() { subgroupBarrier(); }

void run(uint group, uint subgroup, uint thread);

void main() {
    uint group = gl_WorkGroupID.y * gl_NumWorkGroups.x + gl_WorkGroupID.x;
    if (group < params.groups) {
        run(params.first_group + group, gl_SubgroupID, gl_SubgroupID * SUBGROUP + gl_SubgroupInvocationID);
    }
}
