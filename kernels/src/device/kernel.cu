// What every kernel has: a struct of arguments, `Params`, and a record of its first fault.

// A thread's first failed check. It is kept in registers and reported once, when the thread ends.
typedef struct {
    bool failed;
    // Whether to keep the rest, which takes several instructions for each check.
    bool detailed;
    u32 site;
    u64 index, len;
} Fault;

// A step's fault record. It holds a fault if its tag is the launch's.
typedef struct {
    u32 tag, site;
    u64 index, len;
} Status;

// Takes no branch, so loads on either side of a check can be in flight together.
DEVICE void check(Fault *fault, bool ok, u32 site, u64 index, u64 len) {
    if (fault->detailed) {
        fault->site = fault->failed ? fault->site : site;
        fault->index = fault->failed ? fault->index : index;
        fault->len = fault->failed ? fault->len : len;
    }
    fault->failed = fault->failed | !ok;
}

// The fault's site: 0 for none, and otherwise never 0, even if it was not kept.
DEVICE u32 site_of(const Fault *fault) {
    return !fault->failed ? 0u : fault->detailed ? fault->site : ~0u;
}

// For a first attempt at work that can be done again: it notes only whether a check failed, unless
// faults go into the results.
DEVICE Fault attempt_after(const Fault *fault) {
    const Fault attempt = {fault->failed, CATCHES_FAULTS, ~0u, 0, 0};
    return attempt;
}

DEVICE void report(const Fault *fault, GLOBAL Status *status, u32 tag) {
    if (fault->failed && exchange_u32(&status->tag, tag) != tag) {
        status->site = fault->site;
        status->index = fault->index;
        status->len = fault->len;
    }
}

#if PARAMS_IN_BUFFER
#define PARAMS GLOBAL const Params *
#define PARAMS_ARGUMENT GLOBAL const Params *params
#define PARAMS_ADDRESS params
#else
#define PARAMS const Params *
#define PARAMS_ARGUMENT BY_VALUE Params params
#define PARAMS_ADDRESS (&params)
#endif

#define BEGIN_KERNEL()                          \
    WAIT_FOR_EARLIER_KERNELS();                 \
    PARAMS p = PARAMS_ADDRESS;                  \
    Fault own_fault = {false, true, ~0u, 0, 0}; \
    Fault *fault = &own_fault;                  \
    INHERIT_FAULT()

// Other groups may already be reporting a fault of this launch, and either value of the tag will do. PTX gives a racing
// load one of them. In OpenCL C only an atomic operation does, so one thread makes that for its group.
#if !INHERITS_FAULT
#define INHERIT_FAULT() const bool was_reported = false
#elif defined(NVIDIA)
#define INHERIT_FAULT() const bool was_reported = fault->failed = status->tag == p->tag
#else
#define INHERIT_FAULT()                                             \
    LOCAL u32 found_tag;                                            \
    if (THREAD_ID == 0) found_tag = atomic_or_u32(&status->tag, 0); \
    GROUP_BARRIER();                                                \
    const bool was_reported = fault->failed = found_tag == p->tag
#endif

// The first report stands.
#if MAY_FAULT
#define REPORT(fault) report(fault, status, (u32)p->tag)
#else
#define REPORT(fault)
#endif

#define END_KERNEL() if (!was_reported) { REPORT(fault); }

#define EACH(k, count) _Pragma("unroll") for (int k = 0; k < (int)(count); k++, END_BLOCK())
