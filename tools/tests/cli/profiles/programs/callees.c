int elsewhere(int x) { return x + 1; }
int (*hidden(void))(int) { return elsewhere; }
