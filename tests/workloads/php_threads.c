// Usage: php_threads SCRIPT QUERY... Embeds a threaded PHP, and serves each query in a thread of its own. The first
// must end before the others start.
#include "burn.h"

#include <pthread.h>
#include <sapi/embed/php_embed.h>

static const char *script;

static PHP_FUNCTION(thread_time) { RETURN_DOUBLE(cpu_time()); }

ZEND_BEGIN_ARG_INFO(no_arguments, 0)
ZEND_END_ARG_INFO()
static const zend_function_entry functions[] = {PHP_FE(thread_time, no_arguments) PHP_FE_END};

static int start(sapi_module_struct *module) {
    module->additional_functions = functions;
    return php_module_startup(module, NULL);
}

static FRAME void *serve(void *query) {
    char code[4096];
    snprintf(code, sizeof code, "define('STDIN', fopen('php://stdin', 'r')); $argv = explode(',', ',%s'); require '%s';",
             (char *)query, script);
    ts_resource(0);
    if (php_request_startup() != SUCCESS) exit(1);
    zend_first_try { zend_eval_string(code, NULL, "request"); } zend_end_try();
    php_request_shutdown(NULL);
    ts_free_thread();
    return NULL;
}

int main(int argc, char **argv) {
    pthread_t threads[argc];
    script = argv[1];
    php_embed_module.startup = start;
    if (php_embed_init(0, NULL) != SUCCESS) return 1;
    for (int i = 2; i < argc; i++) {
        pthread_create(&threads[i], NULL, serve, argv[i]);
        if (i == 2) pthread_join(threads[i], NULL);
    }
    for (int i = 3; i < argc; i++) pthread_join(threads[i], NULL);
    php_embed_shutdown();
}
