/* The load test's plugin. Its tool `identity` answers "CALLER PROJECT SERIAL EDITION": who the host
 * says is calling, the file `project.txt` of this worker's folder, an argument, and a setting. */
#define _GNU_SOURCE
#include <stdio.h>
#include <string.h>

#include "bx_plugin.h"

static char project[64];

static int32_t answer(const BxCall *call, const char *json) {
    return call->host_call(call->host, BX_RESULT, (BxStr){json, strlen(json)}, NULL);
}

static int32_t describe(const BxCall *call) {
    FILE *file = fopen("project.txt", "r");
    if (file) {
        if (!fgets(project, sizeof project, file)) project[0] = 0;
        fclose(file);
    }
    return answer(call, "{\"tools\": [{\"name\": \"identity\", \"inputSchema\": {\"type\": \"object\"}}]}");
}

const BxToolDefinition TOOL_DEFINITION = {BX_MAGIC, BX_ABI_MAJOR, BX_ABI_MINOR, describe, NULL};

/* What follows the first `mark` in some JSON, or nothing. */
static BxStr after(BxStr json, const char *mark) {
    const char *found = memmem(json.ptr, json.len, mark, strlen(mark));
    if (!found) return (BxStr){"", 0};
    found += strlen(mark);
    return (BxStr){found, json.len - (found - json.ptr)};
}

/* Gives `printf` the length and the start of the string at the head of some JSON. */
#define STRING(json) (int)(json.len ? (char *)memchr(json.ptr, '"', json.len) - json.ptr : 0), json.ptr

int32_t handle(const BxCall *call) {
    BxStr caller = after(after(call->request, "\"caller\":"), "\"name\":\"");
    BxStr serial = after(call->request, "\"serial\":\""), edition = after(call->request, "\"edition\":\"");
    char result[256];
    snprintf(result, sizeof result, "{\"content\": [{\"type\": \"text\", \"text\": \"%.*s %s %.*s %.*s\"}]}",
             STRING(caller), project, STRING(serial), STRING(edition));
    return answer(call, result);
}
