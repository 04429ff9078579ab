/* onnxruntime's C API: its types and constants, and the functions of its table that lonnx serves.
 * They keep onnxruntime's names, and its manual gives their contracts. */
#pragma once

#include <lonnx/lonnx.h>
#include <stdbool.h>

#include "system.h"

#define ORT_API_VERSION 32
#define ORT_VERSION "1.32.0"
#define ORT_CPU_PROVIDER "CPUExecutionProvider"

typedef enum OrtErrorCode {
    ORT_FAIL = 1,
    ORT_INVALID_ARGUMENT = 2,
    ORT_NO_SUCHFILE = 3,
    ORT_INVALID_PROTOBUF = 7,
    ORT_NOT_IMPLEMENTED = 9,
    ORT_INVALID_GRAPH = 10,
    ORT_MODEL_LOAD_CANCELED = 12
} OrtErrorCode;

typedef enum ONNXType {
    ONNX_TYPE_UNKNOWN = 0,
    ONNX_TYPE_TENSOR = 1,
    ONNX_TYPE_SEQUENCE = 2,
    ONNX_TYPE_MAP = 3,
    ONNX_TYPE_OPTIONAL = 6
} ONNXType;

/* These are enumerations too. Wherever one names a device, 0 is the CPU. */
typedef int ONNXTensorElementDataType, OrtLoggingLevel, ExecutionMode, OrtAllocatorType, OrtMemType,
    OrtDeviceMemoryType, OrtMemoryInfoDeviceType, OrtHardwareDeviceType;

typedef struct OrtStatus OrtStatus;
typedef struct OrtEnv OrtEnv, OrtThreadingOptions;
typedef struct OrtEnvCreationOptions OrtEnvCreationOptions;
typedef struct OrtSessionOptions OrtSessionOptions;
typedef struct OrtSession OrtSession;
typedef struct OrtModelMetadata OrtModelMetadata;
typedef struct OrtRunOptions OrtRunOptions;
typedef struct OrtIoBinding OrtIoBinding;
typedef struct OrtValue OrtValue;
typedef struct OrtAllocator OrtAllocator;
typedef struct OrtMemoryInfo OrtMemoryInfo;
typedef struct OrtKeyValuePairs OrtKeyValuePairs;
typedef struct OrtTypeInfo OrtTypeInfo, OrtTensorTypeAndShapeInfo, OrtSequenceTypeInfo,
    OrtMapTypeInfo, OrtOptionalTypeInfo;
/* These handles hold nothing. */
typedef char OrtArenaCfg, OrtPrepackedWeightsContainer, OrtEpDevice, OrtHardwareDevice;
typedef void OrtCompileApi;

typedef void (*OrtLoggingFunction)(void *user, OrtLoggingLevel level, const char *category,
                                   const char *id, const char *place, const char *message);
typedef void (*RunAsyncCallbackFn)(void *user, OrtValue **outputs, size_t count, OrtStatus *status);

#define STATUS(name, ...) OrtStatus *name(__VA_ARGS__);
#define SERVED(type, name, ...) type name(__VA_ARGS__);
#define IGNORED(name)
#define MISSING(name)
#define ZERO(name)
#include "slots.h"
