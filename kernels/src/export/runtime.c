/* The calls to OpenCL that a program makes. It takes the paragraphs that it uses. */

/* Gives `status`, and if that is a failure of the call, notes it. */
static int noted($_state *state, cl_int status, const char *call) {
    if (status != CL_SUCCESS) snprintf(state->error, sizeof state->error, "%s failed with %d", call, (int)status);
    return status;
}

/* Goes to `done` if a step fails. */
#define TRY(step) do { if ((status = (step)) != 0) goto done; } while (0)
#define CALL(function, ...) TRY(noted(state, function(__VA_ARGS__), #function))
#define CREATE(object, function, ...) \
    do { object = function(__VA_ARGS__, &status); TRY(noted(state, status, #function)); } while (0)

/* Releases an object if there is one. An earlier failure stays the one that is reported. */
#define RELEASE(function, object)                                     \
    do {                                                              \
        const cl_int released = object ? function(object) : 0;        \
        if (status == 0) status = noted(state, released, #function);  \
        object = NULL;                                                \
    } while (0)

/* A kernel's first failed check. `site` is 0 if there has been none. */
typedef struct {
    cl_uint site, unused;
    cl_ulong index, len;
} Fault;

static int first_device($_state *state, cl_device_id *device) {
    const cl_device_type kinds[] = {CL_DEVICE_TYPE_GPU, CL_DEVICE_TYPE_ALL};
    cl_platform_id platforms[32];
    cl_uint count = 0;
    cl_int status;
    CALL(clGetPlatformIDs, 32, platforms, &count);
    for (int kind = 0; kind < 2; kind++) {
        for (cl_uint k = 0; k < count && k < 32; k++) {
            if (clGetDeviceIDs(platforms[k], kinds[kind], 1, device, NULL) == CL_SUCCESS) return 0;
        }
    }
    status = noted(state, CL_DEVICE_NOT_FOUND, "clGetDeviceIDs");
done:
    return status;
}

/* Builds the program. If that fails, `error` gets as much of the compiler's log as fits. */
static int build($_state *state, cl_device_id device) {
    cl_device_fp_config floats = 0;
    cl_platform_id platform = NULL;
    char name[1024], options[64];
    size_t size = 0;
    cl_int status;
    CALL(clGetDeviceInfo, device, CL_DEVICE_SINGLE_FP_CONFIG, sizeof floats, &floats, NULL);
    CALL(clGetDeviceInfo, device, CL_DEVICE_PLATFORM, sizeof platform, &platform, NULL);
    CALL(clGetPlatformInfo, platform, CL_PLATFORM_NAME, sizeof name, name, NULL);
    snprintf(options, sizeof options, "-w%s%s", strcmp(name, "rusticl") == 0 ? " -DMESA" : "",
             floats & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT ? " -cl-fp32-correctly-rounded-divide-sqrt" : "");
    status = noted(state, clBuildProgram(state->program, 1, &device, options, NULL, NULL), "clBuildProgram");
    if (status != 0 && clGetProgramBuildInfo(state->program, device, CL_PROGRAM_BUILD_LOG, 0, NULL, &size) == 0) {
        char *text = calloc(size + 1, 1);
        const size_t used = strlen(state->error);
        if (text && clGetProgramBuildInfo(state->program, device, CL_PROGRAM_BUILD_LOG, size, text, NULL) == 0) {
            snprintf(state->error + used, sizeof state->error - used, ":\n%.4000s", text);
        }
        free(text);
    }
done:
    return status;
}

/* Replaces `*buffer` with `len` elements: those of `data`, or zeros if that is NULL. */
static int allocate($_state *state, cl_mem *buffer, u64 len, size_t size, const void *data) {
    const cl_uchar zeros[16] = {0};
    cl_int status = 0;
    RELEASE(clReleaseMemObject, *buffer);
    if (status != 0) goto done;
    if (len > (SIZE_MAX - sizeof zeros) / size) TRY(noted(state, CL_INVALID_BUFFER_SIZE, "clCreateBuffer"));
    /* A buffer cannot be empty, and an atomic operation may touch the whole word that its element is in. */
    const size_t bytes = (len * size / sizeof zeros + 1) * sizeof zeros;
    CREATE(*buffer, clCreateBuffer, state->context, CL_MEM_READ_WRITE, bytes, NULL);
    if (data == NULL) {
        CALL(clEnqueueFillBuffer, state->queue, *buffer, zeros, sizeof zeros, 0, bytes, 0, NULL, NULL);
    } else if (len > 0) {
        CALL(clEnqueueWriteBuffer, state->queue, *buffer, CL_TRUE, 0, len * size, data, 0, NULL, NULL);
    }
done:
    return status;
}

static int download($_state *state, cl_mem buffer, u64 first, u64 len, size_t size, void *data) {
    cl_int status = 0;
    if (len > 0) CALL(clEnqueueReadBuffer, state->queue, buffer, CL_TRUE, first * size, len * size, data, 0, NULL, NULL);
done:
    return status;
}

static int write_element($_state *state, cl_mem buffer, u64 index, size_t size, const void *element) {
    cl_int status;
    CALL(clEnqueueWriteBuffer, state->queue, buffer, CL_TRUE, index * size, size, element, 0, NULL, NULL);
done:
    return status;
}

/* Waits for the kernels so far. Reports their first fault, or else the host's at `site`, unless that is 0. */
static int first_fault($_state *state, cl_uint site, u64 index, u64 len) {
    Fault fault;
    cl_int status;
    TRY(download(state, state->fault, 0, 1, sizeof fault, &fault));
    if (fault.site == 0) fault = (Fault){site, 0, index, len};
    if (fault.site == 0) return 0;
    status = $_FAULT;
    const Site at = sites[fault.site < sizeof sites / sizeof *sites ? fault.site : 0];
    if (at.message != NULL) {
        snprintf(state->error, sizeof state->error, "%.2000s (%.2000s)", at.message, at.place);
    } else {
        snprintf(state->error, sizeof state->error, "index %llu is out of bounds for length %llu (%.2000s)",
                 (unsigned long long)fault.index, (unsigned long long)fault.len, at.place);
    }
done:
    return status;
}

static int read_element($_state *state, cl_mem buffer, u64 index, size_t size, void *element) {
    const int status = first_fault(state, 0, 0, 0);
    return status != 0 ? status : download(state, buffer, index, 1, size, element);
}

#define REQUIRE(ok, site) do { if (!(ok)) { status = first_fault(state, site, 0, 0); goto done; } } while (0)

#define CHECK_INDEX(index, len, site) \
    do { if ((u64)(index) >= (u64)(len)) { status = first_fault(state, site, index, len); goto done; } } while (0)

#define SWAP(a, b) do { const cl_mem swapped = a; a = b; b = swapped; } while (0)

typedef struct {
    size_t size;
    const void *value;
} Argument;
#define ARGUMENT(variable) {sizeof variable, &variable}

/* Runs a kernel on a thread for each round. */
static int launch($_state *state, int number, u64 rounds, const Argument *arguments, size_t count) {
    const size_t group = state->group_sizes[number], threads = (rounds + group - 1) / group * group;
    cl_int status = 0;
    if (rounds == 0) return 0;
    if ((rounds - 1) / group >= INT32_MAX) return noted(state, CL_INVALID_GLOBAL_WORK_SIZE, "clEnqueueNDRangeKernel");
    for (cl_uint k = 0; k < count; k++) CALL(clSetKernelArg, state->kernels[number], k, arguments[k].size, arguments[k].value);
    CALL(clEnqueueNDRangeKernel, state->queue, state->kernels[number], 1, NULL, &threads, &group, 0, NULL, NULL);
done:
    return status;
}

/* Starts a run with no fault on record. */
static int begin($_state *state) {
    const Fault none = {0, 0, 0, 0};
    state->error[0] = '\0';
    return write_element(state, state->fault, 0, sizeof none, &none);
}
