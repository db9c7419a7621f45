// A library that spins in the function that -DWORK names, in a frame of about -DFRAME bytes.
__attribute__((noipa)) static void WORK(void) {
    volatile char frame[FRAME];
    for (int i = 0; i < 200000; i++) frame[i % FRAME] = (char)i;
    (void)frame[0];
}

void plugin_run(void) {
    WORK();
    __asm__ volatile("");  // Keeps the call from becoming a jump.
}
