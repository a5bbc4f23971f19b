/* Takes the exported scan through its life with each of its calls to OpenCL failing in turn. It prints whatever is
 * wrong, and then what a life without failures builds. */

#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include "scan.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int calls, failing, alive, builds, kernels;
static const char *failed;

static bool fails(const char *call) {
    if (++calls == failing) failed = call;
    return calls == failing;
}

static void *made(void *object) {
    alive += object != NULL;
    return object;
}

static void *refused(cl_int *status) {
    *status = CL_OUT_OF_RESOURCES;
    return NULL;
}

/* The object goes even if the call is to fail, since nobody could do more about it. */
static cl_int gone(const char *call, cl_int status) {
    alive -= status == CL_SUCCESS;
    return fails(call) ? CL_OUT_OF_RESOURCES : status;
}

/* Building is slow, so every life shares the first one's context and program, and holds a reference to each. */
static cl_context context;
static cl_program program;
static bool is_built;

static cl_context shared_context(const cl_device_id *device, cl_int *status) {
    if (context == NULL) context = clCreateContext(NULL, 1, device, NULL, NULL, status);
    *status = clRetainContext(context);
    return context;
}

static cl_program shared_program(const char **text, cl_int *status) {
    if (program == NULL) program = clCreateProgramWithSource(context, 1, text, NULL, status);
    *status = clRetainProgram(program);
    return program;
}

static cl_int shared_build(const cl_device_id *device, const char *options) {
    const cl_int status = is_built ? CL_SUCCESS : clBuildProgram(program, 1, device, options, NULL, NULL);
    is_built = true;
    builds++;
    return status;
}

#define STEP(name, call) (fails(#name) ? CL_OUT_OF_RESOURCES : call)
#define MAKE(name, status, call) (fails(#name) ? refused(status) : made(call))

#define clCreateContext(a, b, device, d, e, s) MAKE(clCreateContext, s, shared_context(device, s))
#define clCreateProgramWithSource(a, b, text, d, s) MAKE(clCreateProgramWithSource, s, shared_program(text, s))
#define clCreateCommandQueue(a, b, c, s) MAKE(clCreateCommandQueue, s, clCreateCommandQueue(a, b, c, s))
#define clCreateBuffer(a, b, c, d, s) MAKE(clCreateBuffer, s, clCreateBuffer(a, b, c, d, s))
#define clCreateKernel(a, b, s) MAKE(clCreateKernel, s, (kernels++, clCreateKernel(a, b, s)))
#define clBuildProgram(a, b, device, options, e, f) STEP(clBuildProgram, shared_build(device, options))
#define clGetPlatformIDs(...) STEP(clGetPlatformIDs, clGetPlatformIDs(__VA_ARGS__))
#define clGetDeviceIDs(...) STEP(clGetDeviceIDs, clGetDeviceIDs(__VA_ARGS__))
#define clGetPlatformInfo(...) STEP(clGetPlatformInfo, clGetPlatformInfo(__VA_ARGS__))
#define clGetDeviceInfo(...) STEP(clGetDeviceInfo, clGetDeviceInfo(__VA_ARGS__))
#define clGetProgramBuildInfo(...) STEP(clGetProgramBuildInfo, clGetProgramBuildInfo(__VA_ARGS__))
#define clGetKernelWorkGroupInfo(...) STEP(clGetKernelWorkGroupInfo, clGetKernelWorkGroupInfo(__VA_ARGS__))
#define clSetKernelArg(...) STEP(clSetKernelArg, clSetKernelArg(__VA_ARGS__))
#define clEnqueueNDRangeKernel(...) STEP(clEnqueueNDRangeKernel, clEnqueueNDRangeKernel(__VA_ARGS__))
#define clEnqueueFillBuffer(...) STEP(clEnqueueFillBuffer, clEnqueueFillBuffer(__VA_ARGS__))
#define clEnqueueWriteBuffer(...) STEP(clEnqueueWriteBuffer, clEnqueueWriteBuffer(__VA_ARGS__))
#define clEnqueueReadBuffer(...) STEP(clEnqueueReadBuffer, clEnqueueReadBuffer(__VA_ARGS__))
#define clFinish(queue) (clFinish(queue), STEP(clFinish, CL_SUCCESS))
#define clReleaseKernel(object) gone("clReleaseKernel", clReleaseKernel(object))
#define clReleaseMemObject(object) gone("clReleaseMemObject", clReleaseMemObject(object))
#define clReleaseProgram(object) gone("clReleaseProgram", clReleaseProgram(object))
#define clReleaseCommandQueue(object) gone("clReleaseCommandQueue", clReleaseCommandQueue(object))
#define clReleaseContext(object) gone("clReleaseContext", clReleaseContext(object))

#define calloc(count, size) made(calloc(count, size))
#define free(memory) (alive -= memory != NULL, free(memory))
#define fopen(path, mode) made(fopen(path, mode))
#define fclose(file) (alive--, fclose(file))

#include "scan.c"

static void complain(const char *step, const char *what) {
    printf("with call %d failing, %s %s\n", failing, step, what);
}

/* Checks that a step failed just if one of its calls did, and gives whether it succeeded. */
static bool judge(const char *step, int status, const scan_state *state) {
    /* A platform that cannot list its devices is passed over for the next. */
    const bool is_search = failed != NULL && strcmp(failed, "clGetDeviceIDs") == 0;
    if (status != (failed ? CL_OUT_OF_RESOURCES : 0) && !is_search) complain(step, "gave the wrong status");
    if (status != 0 && (failed == NULL || strstr(state->error, failed) == NULL)) complain(step, state->error);
    failed = NULL;
    return status == 0;
}

static void live(void) {
    scan_state state;
    calls = alive = builds = kernels = 0;
    if (judge("init", scan_init(&state, NULL, "scan.cl"), &state)) {
        const int held = alive;
        for (int run = 0; run < 2; run++) {
            const int64_t input[3] = {5, 6, 7};
            int64_t output[3] = {0}, total = 0;
            const bool ran = judge("run", scan_run(&state, input, 3, output, 3, &total), &state);
            if (ran && (output[1] != 5 || output[2] != 11 || total != 18)) complain("run", "gave wrong sums");
            if (alive != held) complain("run", "leaked");
        }
        judge("release", scan_release(&state), &state);
    }
    if (alive != 0) complain("the state", "leaked");
    const int before = calls;
    if (scan_release(&state) != 0 || calls != before) complain("a second release", "did something");
}

int main(void) {
    live();
    const int all = calls, built = builds, created = kernels;
    if (all < 100) complain("a life", "made too few calls");
    for (failing = 1; failing <= all; failing++) live();
    printf("%d build and %d kernels for 2 runs\n", built, created);
    return 0;
}
