// Six paths from A to F. The two inputs run different paths, and take each edge equally often.
static volatile int sink;

__attribute__((noinline)) void route(int via_b, int via_c, int via_e) {
    if (via_b) {
        sink = 'B';
        if (!via_c)
            goto d;
    }
    sink = 'C';
d:
    sink = 'D';
    if (via_e)
        sink = 'E';
    sink = 'F';
}

int main(int argc, char **argv) {
    // ACDF, ACDEF, ABCDEF, ABDF and ABDEF.
    static const int ways[5][3] = {{0, 1, 0}, {0, 1, 1}, {1, 1, 1}, {1, 0, 0}, {1, 0, 1}};
    static const int runs[2][5] = {{90, 60, 100, 20, 0}, {110, 40, 100, 0, 20}};
    for (int way = 0; way < 5; way++)
        for (int run = 0; run < runs[argc - 1][way]; run++)
            route(ways[way][0], ways[way][1], ways[way][2]);
    return 0;
}
