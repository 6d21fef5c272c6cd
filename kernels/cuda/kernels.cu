// The CUDA form of every `kernel!` in src, where the shapes are documented.

typedef struct {
    const float *in[6];
    float *out;
    Index size[4];
    Index threads;
    float scalar[4];
} Call;

#define CALL_KERNEL(name, lanes)                               \
    HELPER void name##_part(const Call c, Index i);            \
    HELPER void name##_body(const Call *c) {                   \
        Index thread = (Index)BLOCK * CALL_THREADS + THREAD;   \
        if (thread < c->threads) name##_part(*c, thread / lanes); \
    }                                                          \
    ENTRY(name, Call, lanes > 1)                               \
    HELPER void name##_part(const Call c, Index i)

#define CALL_THREADS 128
// `i` numbers the thread, or else the warp, whose lanes share one row.
#define KERNEL(name) CALL_KERNEL(name, 1)
#define ROW_KERNEL(name) CALL_KERNEL(name, WARP)

#define LN_TAU 1.8378770664f
#define VARIANCE_FLOOR 1e-12f

HELPER float sigmoid(float x) { return 1.0f / (1.0f + expf(-x)); }
HELPER float softplus(float x) { return relu(x) + log1pf(expf(-fabsf(x))); }
HELPER float variance_of(float scale, float spread) { return scale * softplus(spread) + VARIANCE_FLOOR; }
HELPER float limit(float x, float bound) { return x < -bound ? -bound : x > bound ? bound : x; }

HELPER void write_sum(float *out, float of_lane) {
    float sum = warp_sum(of_lane);
    if (LANE == 0) *out = sum;
}

// ---- launch/mod.rs: a thread for each value

KERNEL(weighted_sum) { c.out[i] = c.scalar[0] * c.out[i] + c.scalar[1] * c.in[0][i]; }

// ---- linear.rs: a thread for each value, or for each column of a sum

KERNEL(bias_activation) { c.out[i] = activated(c.size[1], c.out[i] + c.in[0][i % c.size[0]]); }

KERNEL(activation_backward) { c.out[i] = through_activation(c.size[0], c.in[0][i], c.out[i]); }

KERNEL(column_sums) {
    float sum = 0.0f;
    UNROLL(16) for (Index k = i; k < c.size[0]; k += c.threads) sum += c.in[0][k];
    c.out[i] += sum;
}

// ---- convolution.rs: a thread for each value that is written

typedef long long Place;

typedef struct {
    Place height, width, channels, side, stride, padding, rows, columns;
} Geometry;

HELPER Geometry geometry_of(const Call c) {
    Place height = c.size[0], width = c.size[1], side = c.size[3], stride = (Place)c.scalar[0];
    Geometry g = {height, width, (Place)c.size[2], side, stride, (side - 1) / 2,
                  (height + stride - 1) / stride, (width + stride - 1) / stride};
    return g;
}

// Returns the pixel at this cell of an output's window, or -1 in the padding.
HELPER Place pixel_at(Geometry g, Place output, Place cell) {
    Place y = output / g.columns * g.stride + cell / g.side - g.padding;
    Place x = output % g.columns * g.stride + cell % g.side - g.padding;
    return y < 0 || y >= g.height || x < 0 || x >= g.width ? -1 : y * g.width + x;
}

// Returns the output whose window has the pixel at this cell, or -1 if there is none.
HELPER Place output_at(Geometry g, Place pixel, Place cell) {
    Place y = pixel / g.width + g.padding - cell / g.side, x = pixel % g.width + g.padding - cell % g.side;
    if (y < 0 || x < 0 || y % g.stride || x % g.stride) return -1;
    return y / g.stride < g.rows && x / g.stride < g.columns ? y / g.stride * g.columns + x / g.stride : -1;
}

KERNEL(unfold) {
    Geometry g = geometry_of(c);
    Place cells = g.side * g.side, outputs = g.rows * g.columns, patch = i / g.channels / cells;
    Place pixel = pixel_at(g, patch % outputs, i / g.channels % cells);
    if (pixel >= 0) c.out[i] = c.in[0][(patch / outputs * g.height * g.width + pixel) * g.channels + i % g.channels];
}

KERNEL(fold) {
    Geometry g = geometry_of(c);
    Place cells = g.side * g.side, pixels = g.height * g.width, first = i / g.channels / pixels * g.rows * g.columns;
    for (Place cell = cells - 1; cell >= 0; cell--) {
        Place output = output_at(g, i / g.channels % pixels, cell);
        if (output >= 0) c.out[i] += c.in[0][((first + output) * cells + cell) * g.channels + i % g.channels];
    }
}

KERNEL(window_maxima) {
    Geometry g = geometry_of(c);
    Place outputs = g.rows * g.columns, first = i / g.channels / outputs * g.height * g.width, winner = -1;
    float most = 0.0f;
    for (Place cell = 0; cell < g.side * g.side; cell++) {
        Place pixel = pixel_at(g, i / g.channels % outputs, cell);
        if (pixel < 0) continue;
        float value = c.in[0][(first + pixel) * g.channels + i % g.channels];
        if (winner < 0 || value > most) most = value, winner = pixel;
    }
    c.out[i] = most;
    c.out[c.threads + i] = (float)winner;
}

KERNEL(window_maxima_backward) {
    Geometry g = geometry_of(c);
    Place pixels = g.height * g.width, pixel = i / g.channels % pixels;
    Place first = i / g.channels / pixels * g.rows * g.columns;
    for (Place cell = g.side * g.side - 1; cell >= 0; cell--) {
        Place output = output_at(g, pixel, cell), at = (first + output) * g.channels + i % g.channels;
        if (output >= 0 && c.in[1][at] == (float)pixel) c.out[i] += c.in[0][at];
    }
}

// ---- indexing.rs: a thread for each value that is written

KERNEL(take_rows) {
    Index width = c.size[0], place = ((const unsigned *)c.in[1])[i / width];
    c.out[i] = c.in[0][place * width + i % width];
}

KERNEL(sum_rows) {
    Index width = c.size[0], row = i / width;
    const unsigned *starts = (const unsigned *)c.in[1], *terms = starts + c.size[1] + 1;
    float sum = 0.0f;
    for (Index k = starts[row]; k < starts[row + 1]; k++) sum += c.in[0][terms[k] * width + i % width];
    c.out[i] = sum;
}

// ---- furthest.rs: a thread for each value that is written

KERNEL(furthest) {
    Index slots = c.size[0], width = c.size[1], fresh = c.size[2], span = c.size[3];
    Index row = i / width, now = slots - fresh + row % fresh, winner = now;
    const float *column = c.in[0] + row / fresh * slots * width + i % width;
    float own = column[now * width], value = own;
    for (Index slot = now < span ? 0 : now + 1 - span; slot < now; slot++)
        if (fabsf(column[slot * width] - own) > fabsf(value - own)) value = column[slot * width], winner = slot;
    c.out[i] = value;
    c.out[c.threads + i] = (float)winner;
}

KERNEL(furthest_backward) {
    Index slots = c.size[0], width = c.size[1], fresh = c.size[2], span = c.size[3];
    Index episode = i / width / slots, slot = i / width % slots, first = slots - fresh;
    float sum = 0.0f;
    for (Index now = slot < first ? first : slot; now < slots && now < slot + span; now++) {
        Index at = (episode * fresh + now - first) * width + i % width;
        if (c.in[1][at] == (float)slot) sum += c.in[0][at];
    }
    c.out[i] = sum;
}

// ---- layer_norm.rs: a warp for each row

ROW_KERNEL(layer_norm) {
    Index width = c.size[0];
    const float *x = c.in[0] + i * width;
    Moments m = moments_of(x, width, c.scalar[0]);
    for (Index k = LANE; k < width; k += WARP) c.out[i * width + k] = normalised(m, x[k]);
}

ROW_KERNEL(layer_norm_backward) {
    Index width = c.size[0];
    const float *x = c.in[0] + i * width;
    float *gradient = c.out + i * width;
    Moments m = moments_with_gradient(x, gradient, width, c.scalar[0]);
    for (Index k = LANE; k < width; k += WARP) gradient[k] = through_normalisation(m, x[k], gradient[k]);
}

// ---- lstm.rs: a thread for each unit of each row

KERNEL(lstm_cell) {
    Index width = c.size[0], plane = c.threads, first = i / width * 4 * width + i % width;
    float gate[4];
    for (int k = 0; k < 4; k++) {
        float x = c.in[0][first + k * width] + c.in[1][first + k * width];
        gate[k] = k == 2 ? tanhf(x) : sigmoid(x);
        c.out[3 * plane + first + k * width] = gate[k];
    }
    float cell = gate[1] * c.in[2][i] + gate[0] * gate[2], squashed = tanhf(cell);
    c.out[i] = gate[3] * squashed;
    c.out[plane + i] = cell;
    c.out[2 * plane + i] = squashed;
}

KERNEL(lstm_cell_backward) {
    Index width = c.size[0], plane = c.threads, first = i / width * 4 * width + i % width;
    const float *gates = c.in[0] + 3 * plane + first;
    float input = gates[0], forget = gates[width], candidate = gates[2 * width], output = gates[3 * width];
    float squashed = c.in[0][2 * plane + i], d_hidden = c.in[2][i] + c.in[3][i];
    float d_cell = c.in[4][i] + d_hidden * output * (1.0f - squashed * squashed);
    c.out[first] = d_cell * candidate * input * (1.0f - input);
    c.out[first + width] = d_cell * c.in[1][i] * forget * (1.0f - forget);
    c.out[first + 2 * width] = d_cell * input * (1.0f - candidate * candidate);
    c.out[first + 3 * width] = d_hidden * squashed * output * (1.0f - output);
    c.out[4 * plane + i] = d_cell * forget;
}

// ---- gaussian.rs: a warp for each row, and backward a thread for each value

ROW_KERNEL(gaussian) {
    Index rows = c.threads / WARP, width = c.size[0];
    float log_probability = 0.0f, kl = 0.0f;
    for (Index k = i * width + LANE; k < (i + 1) * width; k += WARP) {
        float mean = c.in[0][k], variance = variance_of(c.scalar[0], c.in[1][k]);
        float z = c.size[1] ? mean + sqrtf(variance) * c.in[2][k] : c.in[2][k];
        log_probability -= 0.5f * ((z - mean) * (z - mean) / variance + logf(variance) + LN_TAU);
        kl += 0.5f * (variance + mean * mean - 1.0f - logf(variance));
        c.out[2 * rows + k] = z;
    }
    write_sum(c.out + i, log_probability);
    write_sum(c.out + rows + i, kl);
}

KERNEL(gaussian_backward) {
    Index row = i / c.size[0];
    float mean = c.in[0][i], variance = variance_of(c.scalar[0], c.in[1][i]);
    float offset = c.in[2][i] - mean, pull = offset / variance;
    float d_log_probability = c.in[3][row], d_kl = c.in[4][row];
    float d_z = c.size[1] ? c.in[5][i] : 0.0f;
    float d_variance = 0.5f * (d_log_probability * (pull * offset - 1.0f) / variance +
                               d_kl * (1.0f - 1.0f / variance) + d_z * pull);
    c.out[i] = d_log_probability * pull + d_kl * mean + d_z;
    c.out[c.threads + i] = d_variance * c.scalar[0] * sigmoid(c.in[1][i]);
}

// ---- divergence.rs: a warp for each row, and backward a thread for each value

ROW_KERNEL(divergence) {
    float kl = 0.0f;
    for (Index k = i * c.size[0] + LANE; k < (i + 1) * c.size[0]; k += WARP) {
        float own = variance_of(c.scalar[0], c.in[1][k]), other = variance_of(c.scalar[1], c.in[3][k]);
        float offset = c.in[0][k] - c.in[2][k];
        kl += 0.5f * ((own + offset * offset) / other + logf(other / own) - 1.0f);
    }
    write_sum(c.out + i, kl);
}

KERNEL(divergence_backward) {
    float own = variance_of(c.scalar[0], c.in[1][i]), other = variance_of(c.scalar[1], c.in[3][i]);
    float offset = c.in[0][i] - c.in[2][i], gradient = c.in[4][i / c.size[0]] / other;
    float slope = c.size[1] ? (1.0f - (own + offset * offset) / other) * c.scalar[1] * sigmoid(c.in[3][i])
                            : (1.0f - other / own) * c.scalar[0] * sigmoid(c.in[1][i]);
    c.out[i] = (c.size[1] ? -offset : offset) * gradient;
    c.out[c.threads + i] = 0.5f * gradient * slope;
}

// ---- softmax.rs: a warp for each row, or a thread for its largest value

HELPER Index first_largest(const float *x, Index width) {
    Index best = 0;
    for (Index k = 1; k < width; k++) best = x[k] > x[best] ? k : best;
    return best;
}

KERNEL(mark_largest) { c.out[i * c.size[0] + first_largest(c.in[0] + i * c.size[0], c.size[0])] = 1.0f; }

ROW_KERNEL(softmax_rows) {
    Index width = c.size[0];
    const float *x = c.in[0] + i * width;
    float most = x[0], total = 0.0f;
    for (Index k = LANE; k < width; k += WARP) most = fmaxf(most, x[k]);
    for (int apart = WARP / 2; apart; apart /= 2) most = fmaxf(most, exchange(most, apart));
    for (Index k = LANE; k < width; k += WARP) total += expf(x[k] - most);
    total = warp_sum(total);
    for (Index k = LANE; k < width; k += WARP)
        c.out[i * width + k] = c.size[1] ? x[k] - most - logf(total) : expf(x[k] - most) / total;
}

ROW_KERNEL(softmax_rows_backward) {
    Index width = c.size[0];
    const float *y = c.in[0] + i * width, *gradient = c.in[1] + i * width;
    float total = 0.0f;
    for (Index k = LANE; k < width; k += WARP) total += c.size[1] ? gradient[k] : y[k] * gradient[k];
    total = warp_sum(total);
    for (Index k = LANE; k < width; k += WARP)
        c.out[i * width + k] = c.size[1] ? gradient[k] - expf(y[k]) * total : y[k] * (gradient[k] - total);
}

// ---- stop.rs: a thread for each row

KERNEL(stop_choice) {
    float lead = c.in[0][2 * i + 1] - c.in[0][2 * i], probability = sigmoid(lead);
    int stop = c.in[1][i] < probability;
    c.out[i] = -softplus(stop ? -lead : lead);
    c.out[c.threads + i] = probability;
    c.out[2 * c.threads + i] = stop;
}

KERNEL(stop_choice_backward) {
    float d_lead = c.in[1][i] * (c.in[0][2 * c.threads + i] - c.in[0][c.threads + i]);
    c.out[2 * i] = -d_lead;
    c.out[2 * i + 1] = d_lead;
}

// ---- differences.rs: a thread for each action of each segment, and backward for each segment

KERNEL(differences) {
    Index length = c.size[0], columns = c.size[1], actions = c.size[2], row = i / actions, action = i % actions;
    const float *poses = c.in[0] + row * length * columns + (Index)c.in[2][action];
    float *out = c.out + row * length * actions + action, reference = c.in[1][i], bound = c.in[2][actions + action];
    for (Index step = 0; step < length; step++) {
        float pose = poses[step * columns], change = limit(pose - reference, bound);
        out[step * actions] = bound < 0.0f ? pose : change;
        reference = fabsf(change) < bound ? pose : reference + change;
    }
}

// ---- policy_loss.rs: a thread for each episode, and backward for each of its skills

KERNEL(loss_terms) {
    Index plane = c.size[0] * c.threads;
    float z = 0.0f, stop = 0.0f, kl = 0.0f;
    for (Index k = i; k < plane; k += c.threads) {
        if (c.in[3][2 * plane + k] == 0.0f) continue;
        z -= c.in[3][k] * c.in[0][k];
        stop -= c.in[3][plane + k] * c.in[1][k];
        kl += c.in[2][k];
    }
    c.out[i] = z;
    c.out[c.threads + i] = stop;
    c.out[2 * c.threads + i] = kl;
}

KERNEL(loss_terms_backward) {
    Index plane = c.threads, episodes = c.size[0], episode = i % episodes;
    int used = c.in[0][2 * plane + i] != 0.0f;
    c.out[i] = used ? -c.in[0][i] * c.in[1][episode] : 0.0f;
    c.out[plane + i] = used ? -c.in[0][plane + i] * c.in[1][episodes + episode] : 0.0f;
    c.out[2 * plane + i] = used ? c.in[1][2 * episodes + episode] : 0.0f;
}

// ---- squared_error.rs: a thread for each value

KERNEL(scale) { c.out[i] = c.scalar[0] * c.in[1][0] * c.in[0][i]; }

// ---- minimum.rs: a thread for each value

KERNEL(lesser) { c.out[i] = c.in[0][i] > c.in[1][i] ? c.in[1][i] : c.in[0][i]; }

KERNEL(lesser_backward) {
    float first = c.in[0][i], second = c.in[1][i], share = first == second ? 0.5f : first < second ? 1.0f : 0.0f;
    c.out[i] = share * c.in[2][i];
    c.out[c.threads + i] = (1.0f - share) * c.in[2][i];
}

// ---- scalar.rs: one thread

KERNEL(clamped) {
    float x = c.in[0][0];
    c.out[i] = x < c.scalar[0] ? c.scalar[0] : x > c.scalar[1] ? c.scalar[1] : x;
}
