/* Version 1 of the interface between bx-mcp and a plugin library.
 *
 * A plugin exports TOOL_DEFINITION and handle. All else travels as JSON, in which unknown keys
 * are ignored, so the types below are frozen. Neither side frees or keeps the other's memory.
 */
#ifndef BX_PLUGIN_H
#define BX_PLUGIN_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define BX_EXPORT __attribute__((visibility("default")))

#define BX_MAGIC {'B', 'X', 'P', 'L', 'U', 'G', 'I', 'N'}
#define BX_ABI_MAJOR 1
#define BX_ABI_MINOR 0

/* Borrowed UTF-8. It does not end in a NUL byte, and ptr is not NULL even when len is 0. */
typedef struct BxStr {
    const char *ptr;
    size_t len;
} BxStr;

/* What a plugin can ask of host_call, with the JSON that each kind takes. */
enum {
    BX_RESULT = 1,       /* the answer to this call; the first one counts */
    BX_PROGRESS = 2,     /* {"progress": number, "total"?: number, "message"?: string} */
    BX_LOG = 3,          /* {"level": string, "message": string} */
    BX_IS_CANCELLED = 4  /* no JSON; host_call returns 1 if the answer is no longer wanted */
};

/* One call. Any thread may use it until describe or handle returns. */
typedef struct BxCall {
    BxStr request;
    void *host;
    /* Pass `host` first. The return value is -1 if this host lacks the kind. Kinds that reply
     * with JSON store it in *reply, unless reply is NULL; it lasts as long as the call. */
    int32_t (*host_call)(void *host, uint32_t kind, BxStr json, BxStr *reply);
} BxCall;

typedef struct BxToolDefinition {
    char magic[8];
    uint32_t abi_major;
    uint32_t abi_minor;
    /* Answers with the manifest, and returns 0 on success. */
    int32_t (*describe)(const BxCall *call);
    /* The Rust SDK points this at abi_stable's type layout. Other languages leave it NULL. */
    const void *layout;
} BxToolDefinition;

BX_EXPORT extern const BxToolDefinition TOOL_DEFINITION;

/* Answers one request, and returns 0 on success. Calls overlap, on different threads. */
BX_EXPORT int32_t handle(const BxCall *call);

#ifdef __cplusplus
}
#endif

#endif
