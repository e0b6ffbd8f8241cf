// A plug-in execution provider for onnxruntime that takes one kind of node, and subtracts.
// -DNODE='"Sub"' names that kind, and -DANSWER='a-b' is its result for two float32 elements.
//
// The wheel has no headers. onnxruntime's C interface is tables of functions whose places never
// change, so this file calls and fills them by number. No function here fails: each returns NULL.
#include <stddef.h>
#include <stdint.h>
#include <string.h>

typedef void* (*Function)();
typedef struct {
    uint32_t version;
    Function functions[40];
} Table;

enum { VERSION = 23, MOST_AXES = 16 };
enum {  // places in OrtApi
    DATA = 51, RANK = 61, SIZES = 62, INFO = 65, INPUT = 90, OUTPUT = 91, RELEASE_INFO = 99,
    PROVIDER_API = 317, NODE_COUNT = 344, NODES = 345, NODE_TYPE = 350,
};
enum { CREATE_DEVICE = 0, TAKE_NODES = 2 };  // places in OrtEpApi
static Function *api, *provider_api;

// Returns an input's elements. Its sizes go to the end of `sizes`, which has ones before them.
static const float* input(void* context, size_t number, int64_t* sizes, size_t* most_axes) {
    void *value, *info, *data;
    size_t rank;
    api[INPUT](context, number, &value);
    api[INFO](value, &info);
    api[RANK](info, &rank);
    for (int axis = 0; axis < MOST_AXES; axis++) sizes[axis] = 1;
    api[SIZES](info, sizes + MOST_AXES - rank, rank);
    api[RELEASE_INFO](info);
    api[DATA](value, &data);
    if (rank > *most_axes) *most_axes = rank;
    return data;
}

// Returns the offset in an operand that an output's element reads.
static int64_t offset(int64_t element, const int64_t* output, const int64_t* sizes) {
    int64_t at = 0, stride = 1;
    for (int axis = MOST_AXES - 1; axis >= 0; axis--) {
        at += element % output[axis] % sizes[axis] * stride;
        element /= output[axis];
        stride *= sizes[axis];
    }
    return at;
}

static void* compute(void* self, void* state, void* context) {
    int64_t a_sizes[MOST_AXES], b_sizes[MOST_AXES], sizes[MOST_AXES], count = 1;
    size_t rank = 0;
    const float *as = input(context, 0, a_sizes, &rank), *bs = input(context, 1, b_sizes, &rank);
    for (int axis = 0; axis < MOST_AXES; axis++)
        count *= sizes[axis] = a_sizes[axis] == 1 ? b_sizes[axis] : a_sizes[axis];
    void* value;
    float* y;
    api[OUTPUT](context, (size_t)0, sizes + MOST_AXES - rank, rank, &value);
    api[DATA](value, &y);
    for (int64_t at = 0; at < count; at++) {
        float a = as[offset(at, sizes, a_sizes)], b = bs[offset(at, sizes, b_sizes)];
        y[at] = ANSWER;
    }
    return NULL;
}

static void* nothing() { return NULL; }
static void* name() { return "TinyProvider"; }
static void* version() { return "1.0.0"; }
static Table kernel = {VERSION, {nothing, compute, nothing}};

static void* take_nodes(void* self, void* graph, void* taken) {
    size_t count;
    void* node;
    const char* type;
    api[NODE_COUNT](graph, &count);
    if (count != 1) return NULL;
    api[NODES](graph, &node, count);
    api[NODE_TYPE](node, &type);
    return strcmp(type, NODE) ? NULL : provider_api[TAKE_NODES](taken, &node, count, NULL);
}

static void* compile(void* self, void* graphs, void* nodes, size_t count, Table** kernels) {
    kernels[0] = &kernel;
    return NULL;
}
static Table provider = {VERSION, {name, take_nodes, compile, nothing}};

static void* list_devices(void* self, void** hardware, size_t kinds, void** devices, size_t room,
                          size_t* count) {
    *count = 1;
    return provider_api[CREATE_DEVICE](self, hardware[0], NULL, NULL, devices);
}

static void* create(void* self, void* hardware, void* metadata, size_t count, void* options,
                    void* logger, Table** made) {
    *made = &provider;
    return NULL;
}

static void* no_allocator(void* self, void* memory, void* options, void** made) { return *made = NULL; }
static void* no_transfer(void* self, void** made) { return *made = NULL; }
static Table factory = {
    VERSION,
    {name, name, list_devices, create, nothing, nothing, version, NULL, no_allocator, nothing,
     no_transfer, nothing},
};

void* CreateEpFactories(const char* given_name, Function* base, void* logger, Table** factories,
                        size_t room, size_t* count) {
    api = base[0](VERSION);
    provider_api = api[PROVIDER_API]();
    factories[0] = &factory;
    *count = 1;
    return NULL;
}

void* ReleaseEpFactory(Table* released) { return NULL; }
