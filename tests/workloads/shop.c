// The native methods of Shop.java.
#include <fcntl.h>
#include <jni.h>
#include <unistd.h>

JNIEXPORT void JNICALL Java_com_shop_Shop_callBack(JNIEnv *env, jclass shop) {
    jmethodID method = (*env)->GetStaticMethodID(env, shop, "calledBack", "()V");
    for (int round = 0; round < 10; round++) (*env)->CallStaticVoidMethod(env, shop, method);
}

JNIEXPORT void JNICALL Java_com_shop_Shop_readZeros(JNIEnv *env, jclass shop) {
    static char zeros[1 << 20];
    int file = open("/dev/zero", O_RDONLY);
    for (int round = 0; round < 10 && read(file, zeros, sizeof zeros) > 0; round++) {}
    close(file);
}
