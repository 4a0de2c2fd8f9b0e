/* Version 1 of the interface between bx-mcp and a plugin library.
 *
 * A plugin exports TOOL_DEFINITION and handle. Everything else is exchanged as JSON, and new
 * features add keys to that JSON, so the types below never change. Ignore keys that you do not
 * know. Neither side frees or keeps the other's memory.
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
#define BX_ABI_MINOR 2

/* Borrowed UTF-8. It does not end in a NUL byte, and ptr is not NULL even when len is 0. */
typedef struct BxStr {
    const char *ptr;
    size_t len;
} BxStr;

/* The kinds of host_call, with the JSON that each takes. */
enum {
    BX_RESULT = 1,       /* the answer to this call; later ones are ignored */
    BX_PROGRESS = 2,     /* {"progress": number, "total"?: number, "message"?: string} */
    BX_LOG = 3,          /* {"level": string, "message": string} */
    BX_IS_CANCELLED = 4, /* no JSON; host_call returns 1 if the call was cancelled or timed out */

    /* Since 1.1; no JSON. Put these around a step that must finish or roll back, and the host
     * waits a bounded time for it before it kills the process. They nest. BX_ENTER_CRITICAL
     * returns 1, and begins nothing, if the call is already cancelled. */
    BX_ENTER_CRITICAL = 5,
    BX_LEAVE_CRITICAL = 6,

    BX_SERVER_LOG = 7 /* since 1.2; as BX_LOG, but no client gets the message */
};

/* One call. Any thread may use it until describe or handle returns. */
typedef struct BxCall {
    BxStr request;
    void *host;
    /* Pass `host` first. The return value is -1 if the host does not know the kind.
     * A kind that replies with JSON stores it in *reply, unless reply is NULL. That JSON stays
     * valid until the call ends. */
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
