/* A bx-mcp plugin. `bx-mcp plugin dev` builds it on each save.
 *
 * Requests and results are JSON. For a tool that takes arguments, or for a second tool, parse
 * call->request with a JSON library, and read its "name" and "arguments". The host has checked
 * those against the manifest. The request does not end in a NUL byte.
 */
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "bx_plugin.h"

static const char MANIFEST[] =
    "{\"version\": \"0.1.0\","
    /* The kernel denies the plugin all other writes, and TCP. */
    " \"needs\": {\"writes\": [], \"network\": false},"
    " \"tools\": [{"
    "   \"name\": \"unix_time\","
    "   \"description\": \"Tells the seconds since 1970.\","
    "   \"inputSchema\": {\"type\": \"object\", \"properties\": {}, \"additionalProperties\": false},"
    "   \"annotations\": {\"readOnlyHint\": true}"
    " }]}";

/* The host copies the JSON before this returns. */
static int32_t answer(const BxCall *call, const char *json) {
    BxStr text = {json, strlen(json)};
    return call->host_call(call->host, BX_RESULT, text, NULL);
}

static int32_t describe(const BxCall *call) { return answer(call, MANIFEST); }

const BxToolDefinition TOOL_DEFINITION = {BX_MAGIC, BX_ABI_MAJOR, BX_ABI_MINOR, describe, NULL};

/* Calls overlap, on different threads. */
int32_t handle(const BxCall *call) {
    char result[128];
    snprintf(result, sizeof result, "{\"content\": [{\"type\": \"text\", \"text\": \"%lld\"}]}",
             (long long)time(NULL));
    return answer(call, result);
}
