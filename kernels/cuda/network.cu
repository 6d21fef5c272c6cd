// A whole network in one launch, and its backward pass in two. src/network/blocks.rs has the shapes.

#define MAX_LAYERS 12
// A block takes this many rows through every layer.
#define ROWS 4
#define THREADS_OF_ROW (WARPS * WARP / ROWS)

typedef struct {
    const float *weight, *bias, *input;
    float *sums, *values, *d_input, *d_values, *d_sums;
    int inputs, outputs;
    short activation, adds_to_d_input;
    int skipped;
} Layer;

typedef struct {
    Layer layers[MAX_LAYERS];
    int count, rows;
    float epsilon;
    int unused;
} Pass;

// Sums each of a lane's WARP values over the warp, and leaves sum number n with lane n.
HELPER float deal_sums(float *values) {
    UNROLL(5) for (int step = 1; step <= 5; step++) {
        int half = WARP >> step, is_upper = LANE & half;
        UNROLL(16) for (int k = 0; k < WARP / 2; k++) {
            if (k >= half) continue;
            float low = values[k], high = values[k + half];
            values[k] = (is_upper ? high : low) + exchange(is_upper ? low : high, half);
        }
    }
    return values[0];
}

// A warp takes a few units at a time, and its lanes share out their inputs. A tile that overhangs repeats its edge.
HELPER void apply_weights(const Pass *a, const Layer *l) {
    enum { UNITS = WARP / ROWS };
    int inputs = l->inputs, outputs = l->outputs, row = BLOCK * ROWS + LANE / UNITS;
    for (int first = THREAD / WARP * UNITS; first < outputs; first += WARPS * UNITS) {
        int unit = first + LANE % UNITS, at = least(row, a->rows - 1) * outputs + least(unit, outputs - 1);
        float start = l->bias[least(unit, outputs - 1)] + (l->skipped < 0 ? 0.0f : a->layers[l->skipped].sums[at]);
        float sums[WARP] = {0.0f};
        UNROLL(4) for (int k = LANE; k < inputs; k += WARP) {
            float x[ROWS], w[UNITS];
            UNROLL(8) for (int u = 0; u < UNITS; u++) w[u] = l->weight[least(first + u, outputs - 1) * inputs + k];
            UNROLL(4) for (int r = 0; r < ROWS; r++) x[r] = l->input[least(BLOCK * ROWS + r, a->rows - 1) * inputs + k];
            UNROLL(32) for (int n = 0; n < WARP; n++) sums[n] += x[n / UNITS] * w[n % UNITS];
        }
        float sum = start + deal_sums(sums);
        if (row < a->rows && unit < outputs) l->sums[at] = activated(l->activation, sum);
    }
}

BLOCK_KERNEL(network_forward, Pass) {
    int row = BLOCK * ROWS + THREAD / THREADS_OF_ROW;
    for (const Layer *l = a->layers; l < a->layers + a->count; l++) {
        apply_weights(a, l);
        wait_for_block();
        if (l->activation != LAYER_NORM_RELU) continue;
        if (row < a->rows) {
            int first = row * l->outputs;
            Moments m = moments_of(l->sums + first, l->outputs, a->epsilon);
            for (int k = THREAD % THREADS_OF_ROW; k < l->outputs; k += THREADS_OF_ROW)
                l->values[first + k] = normalised(m, l->sums[first + k]);
        }
        wait_for_block();
    }
}

// out[i, j] is the sum over k of left[i × row_stride + k × term_stride] × right[k, j]. No `left` stands for ones.
typedef struct {
    const float *left, *right;
    float *out;
    int rows, columns, terms, row_stride, term_stride, adds;
} Product;

// Works out ROWS rows and THREADS_OF_ROW columns of a product. The warps share out the terms.
HELPER void product_tile(Product p, int first_row, int first_column) {
    enum { COLUMNS = THREADS_OF_ROW / WARP };
    SHARED float partial[WARPS][ROWS * THREADS_OF_ROW];
    int row = first_row + THREAD / THREADS_OF_ROW, column = first_column + THREAD % THREADS_OF_ROW;
    int is_inside = row < p.rows && column < p.columns;
    float sum = is_inside && p.adds ? p.out[row * p.columns + column] : 0.0f, sums[ROWS * COLUMNS] = {0.0f};
    UNROLL(4) for (int k = THREAD / WARP; k < p.terms; k += WARPS) {
        float left[ROWS], right[COLUMNS];
        UNROLL(4) for (int c = 0; c < COLUMNS; c++)
            right[c] = p.right[k * p.columns + least(first_column + c * WARP + LANE, p.columns - 1)];
        UNROLL(4) for (int r = 0; r < ROWS; r++)
            left[r] = p.left ? p.left[least(first_row + r, p.rows - 1) * p.row_stride + k * p.term_stride] : 1.0f;
        UNROLL(16) for (int n = 0; n < ROWS * COLUMNS; n++) sums[n] += left[n / COLUMNS] * right[n % COLUMNS];
    }
    UNROLL(16) for (int n = 0; n < ROWS * COLUMNS; n++) partial[THREAD / WARP][n * WARP + LANE] = sums[n];
    wait_for_block();
    UNROLL(16) for (int warp = 0; warp < WARPS; warp++) sum += partial[warp][THREAD];
    if (is_inside) p.out[row * p.columns + column] = sum;
    wait_for_block();
}

// Turns one row's gradient of a layer's values into that of its sums, to which later residual layers add their own.
HELPER void undo_activation(const Pass *a, int index, int row) {
    const Layer *l = a->layers + index;
    int first = row * l->outputs, is_normalised = l->activation == LAYER_NORM_RELU;
    Moments m = {0.0f, 0.0f, 0.0f, 0.0f};
    if (is_normalised) m = moments_with_gradient(l->sums + first, l->d_values + first, l->outputs, a->epsilon);
    for (int at = first + THREAD % THREADS_OF_ROW; at < first + l->outputs; at += THREADS_OF_ROW) {
        float seen = l->sums[at], given = l->d_values[at];
        float gradient = is_normalised ? through_normalisation(m, seen, given) : through_activation(l->activation, seen, given);
        for (int later = index + 1; later < a->count; later++)
            if (a->layers[later].skipped == index) gradient += a->layers[later].d_sums[at];
        l->d_sums[at] = gradient;
    }
}

BLOCK_KERNEL(network_backward, Pass) {
    int row = BLOCK * ROWS + THREAD / THREADS_OF_ROW;
    for (int index = a->count - 1; index >= 0; index--) {
        const Layer *l = a->layers + index;
        if (l->activation != NO_ACTIVATION) {
            if (row < a->rows) undo_activation(a, index, row);
            wait_for_block();
        }
        Product p = {l->d_sums, l->weight, l->d_input, a->rows, l->inputs, l->outputs, l->outputs, 1, l->adds_to_d_input};
        for (int column = 0; p.out && column < p.columns; column += THREADS_OF_ROW) product_tile(p, BLOCK * ROWS, column);
    }
}

typedef struct {
    Product products[2 * MAX_LAYERS];
    // The first block after each one's.
    int ends[2 * MAX_LAYERS];
} Products;

BLOCK_KERNEL(products, Products) {
    int index = 0;
    while (BLOCK >= a->ends[index]) index++;
    int tile = BLOCK - (index ? a->ends[index - 1] : 0);
    int across = (a->products[index].columns + THREADS_OF_ROW - 1) / THREADS_OF_ROW;
    product_tile(a->products[index], tile / across * ROWS, tile % across * THREADS_OF_ROW);
}
