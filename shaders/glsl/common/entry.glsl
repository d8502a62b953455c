// The entry point of every kernel. Workgroups are numbered across a two-dimensional grid, since
// one dimension may hold as few as 65,535. A long launch comes in several dispatches.

layout(local_size_x_id = 0) in;

void run(uint group, uint thread);

void main() {
    uint group = gl_WorkGroupID.y * gl_NumWorkGroups.x + gl_WorkGroupID.x;
    if (group < params.groups) {
        run(params.first_group + group, gl_LocalInvocationIndex);
    }
}
