// Compiles only if each slot of ort/slots.h has the position and the type that onnxruntime's header
// gives it. SLOTS names a copy of that list which ends where the header's table does.
#include <onnxruntime_c_api.h>

#include <cstddef>
#include <type_traits>

template <class Result, class... Parameters> Result result_of(Result (*)(Parameters...));

enum {
#define STATUS(name, ...) name,
#define SERVED(type, name, ...) name,
#define IGNORED(name) name,
#define MISSING(name) name,
#define ZERO(name) name,
#include SLOTS
    SLOT_COUNT
};

static_assert(sizeof(OrtApi) == SLOT_COUNT * sizeof(void *));

#define PLACED(name) static_assert(offsetof(OrtApi, name) == name * sizeof(void *));
#define RETURNS_STATUS(name) std::is_same_v<decltype(result_of(OrtApi::name)), OrtStatus *>

#define SERVED(type, name, ...) \
    PLACED(name) static_assert(std::is_convertible_v<decltype(OrtApi::name), type (*)(__VA_ARGS__)>);
#define STATUS(name, ...) SERVED(OrtStatus *, name, __VA_ARGS__)
#define IGNORED(name) PLACED(name) static_assert(RETURNS_STATUS(name));
#define MISSING(name) IGNORED(name)
#define ZERO(name) PLACED(name) static_assert(!RETURNS_STATUS(name));
#include SLOTS
