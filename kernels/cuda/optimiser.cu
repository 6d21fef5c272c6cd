// Kernels that change all of a network's weights in one launch, with a thread for each. See src/gpu/weights.rs.

#define MAX_TENSORS 40

// These tensors hold the numbers from `first` to the last end, of all the weights laid end to end.
typedef struct {
    float *tensors[MAX_TENSORS];
    Index first, ends[MAX_TENSORS];
} Weights;

HELPER Index weight_number(const Weights *w) { return w->first + (Index)BLOCK * WARPS * WARP + THREAD; }

// Returns nothing past the end.
HELPER float *own_weight(const Weights *w) {
    Index number = weight_number(w), start = w->first;
    for (int tensor = 0; tensor < MAX_TENSORS; start = w->ends[tensor++])
        if (number < w->ends[tensor]) return w->tensors[tensor] + (number - start);
    return 0;
}

typedef struct {
    const float *values;
    float *sums;
    Index count;
    int blocks;
    float factor;
} Squares;

// Each block writes one sum.
BLOCK_KERNEL(block_squares, Squares) {
    float sum = 0.0f;
    UNROLL(8) for (Index k = BLOCK * WARPS * WARP + THREAD; k < a->count; k += a->blocks * WARPS * WARP)
        sum += a->values[k] * a->values[k];
    sum = block_sum(sum);
    if (THREAD == 0) a->sums[BLOCK] = a->factor * sum;
}

typedef struct {
    Weights weights;
    const float *gradient, *squares, *rates;
    float *moments, *norm, *refused;
    Index count, square_count;
} AdamStep;

BLOCK_KERNEL(adam, AdamStep) {
    enum { MAX_NORM, FIRST_RATE, SECOND_RATE, RATE, CORRECTION, EPSILON };
    float square = 0.0f, *weight = own_weight(&a->weights);
    UNROLL(4) for (Index k = LANE; k < a->square_count; k += WARP) square += a->squares[k];
    float norm = sqrtf(warp_sum(square));
    Index i = weight_number(&a->weights);
    if (i == 0) *a->norm = norm;
    if (i == 0 && !isfinite(norm)) *a->refused = norm;
    if (!weight || !isfinite(norm)) return;
    const float *rates = a->rates;
    float gradient = a->gradient[i] * fminf(rates[MAX_NORM] / (norm + 1e-6f), 1.0f);
    float first = a->moments[i], second = a->moments[a->count + i];
    first += rates[FIRST_RATE] * (gradient - first);
    second += rates[SECOND_RATE] * (gradient * gradient - second);
    *weight -= rates[RATE] * first / (sqrtf(second) * rates[CORRECTION] + rates[EPSILON]);
    a->moments[i] = first;
    a->moments[a->count + i] = second;
}

typedef struct {
    Weights own, other;
    float kept, added;
} Blend;

BLOCK_KERNEL(blend, Blend) {
    float *own = own_weight(&a->own);
    if (own) *own = a->kept * *own + a->added * *own_weight(&a->other);
}
