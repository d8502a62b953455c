// Matrix units, and the entry point of the kernels that use them. A subgroup multiplies a left unit
// of UNIT_M by UNIT_K halves with a right one of UNIT_K by UNIT_N, into sums in f32. The types
// are generated, as their sizes are part of their names.
//
// Operands pass through `octets`, eight halves to an index, and sums through `quads`. Such a
// kernel declares its sizes OCTETS and QUADS before it includes this.

// A unit takes its type from the memory that it is loaded from, so these cannot be words.
var<workgroup> octets: array<vec4<f16>, 2u * OCTETS>;
var<workgroup> quads: array<vec4f, QUADS>;

fn put_octet(index: u32, words: vec4u) {
    octets[2u * index] = vec4<f16>(vec4f(unpack2x16float(words.x), unpack2x16float(words.y)));
    octets[2u * index + 1u] = vec4<f16>(vec4f(unpack2x16float(words.z), unpack2x16float(words.w)));
}

// A unit whose lines start `pitch` octets apart, and run along k or across it. naga takes no
// argument for uniform, not even a constant, and this rule is the one that it then cites.
@diagnostic(off, derivative_uniformity)
fn left_unit(first: u32, pitch: u32, along_k: bool) -> LeftUnit {
    let start = 2u * first;
    let stride = 2u * pitch;
    if along_k {
        return coopLoadT<LeftUnit>(&octets[start], stride);
    }
    return coopLoad<LeftUnit>(&octets[start], stride);
}

@diagnostic(off, derivative_uniformity)
fn right_unit(first: u32, pitch: u32, along_k: bool) -> RightUnit {
    let start = 2u * first;
    let stride = 2u * pitch;
    if along_k {
        return coopLoad<RightUnit>(&octets[start], stride);
    }
    return coopLoadT<RightUnit>(&octets[start], stride);
}

fn no_sums() -> SumUnit { return SumUnit(); }
fn multiply_add(a: LeftUnit, b: RightUnit, c: SumUnit) -> SumUnit {
    return coopMultiplyAdd(a, b, c);
}

// Sums whose rows start `pitch` quads apart.
fn put_sums(first: u32, pitch: u32, unit: SumUnit) { coopStoreT(unit, &quads[first], pitch); }
fn get_sums(first: u32, pitch: u32) -> SumUnit { return coopLoadT<SumUnit>(&quads[first], pitch); }

// Orders what the threads of one subgroup do to shared memory, as naga's subgroup barrier does not.
fn unit_barrier() { workgroupBarrier(); }

@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) id: vec3u,
    @builtin(num_workgroups) grid: vec3u,
    @builtin(subgroup_id) subgroup: u32,
    @builtin(subgroup_invocation_id) lane: u32,
) {
    let group = id.y * grid.x + id.x;
    if group < params.groups {
        run(params.first_group + group, subgroup, subgroup * SUBGROUP + lane);
    }
}
