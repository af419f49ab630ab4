// A Node add-on whose `call` calls its argument. Node-API is stable, so it declares the little that it uses.
#include <stddef.h>

int napi_get_cb_info(void *env, void *info, size_t *count, void **arguments, void **self, void **data);
int napi_call_function(void *env, void *self, void *function, size_t count, void **arguments, void **result);
int napi_create_function(void *env, const char *name, size_t length, void *(*call)(void *, void *), void *data,
                         void **result);
int napi_set_named_property(void *env, void *object, const char *name, void *value);

static void *add_on_call(void *env, void *info) {
    size_t count = 1;
    void *function, *self, *result;
    napi_get_cb_info(env, info, &count, &function, &self, NULL);
    for (int i = 0; i < 20; i++) napi_call_function(env, self, function, 0, NULL, &result);
    return result;
}

void *napi_register_module_v1(void *env, void *exports) {
    void *function;
    napi_create_function(env, "call", 4, add_on_call, NULL, &function);
    napi_set_named_property(env, exports, "call", function);
    return exports;
}
