// The entry point of every kernel. Workgroups are numbered across a two-dimensional grid, since
// one dimension may hold as few as 65,535. A long launch comes in several dispatches.

@compute @workgroup_size(THREADS)
fn main(
    @builtin(workgroup_id) id: vec3u,
    @builtin(num_workgroups) grid: vec3u,
    @builtin(local_invocation_index) thread: u32,
) {
    let group = id.y * grid.x + id.x;
    if group < params.groups {
        run(params.first_group + group, thread);
    }
}
