// The copies that src/gpu/queue makes. In a graph, a kernel starts sooner than a copy by the driver does.

typedef struct __attribute__((aligned(16))) {
    unsigned words[4];
} Chunk;

// No `from` stands for zeros.
typedef struct {
    Chunk *to;
    const Chunk *from;
    Index count;
} Piece;

typedef struct {
    const Piece *pieces;
} Pieces;

// A block fills one piece. The pieces and their sources are in the host's memory.
BLOCK_KERNEL(fill_pieces, Pieces) {
    SHARED Piece piece;
    if (THREAD == 0) piece = a->pieces[BLOCK];
    wait_for_block();
    Chunk zeros = {{0, 0, 0, 0}};
    for (Index k = THREAD; k < piece.count; k += WARPS * WARP) piece.to[k] = piece.from ? piece.from[k] : zeros;
}

typedef struct {
    unsigned *to;
    const unsigned *from;
    Index count;
} Words;

BLOCK_KERNEL(copy_words, Words) {
    Index k = (Index)BLOCK * WARPS * WARP + THREAD;
    if (k < a->count) a->to[k] = a->from[k];
}
