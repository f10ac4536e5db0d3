package aten

import (
	"github.com/aotpack/aotpack/aot/internal/graph"
	"github.com/aotpack/aotpack/aot/tensor"
)

// A definition builds an operator's first output, and gives any others to the call.
type definition func(c *call) *graph.Node

// An operator is a row of the table.
type operator struct {
	define definition
	// signature has the arguments of all its overloads, separated by spaces. One that is left out or
	// None takes the value after its "=", if it has one.
	signature string
}

const (
	dropoutArguments   = "self p train"
	batchNormArguments = "self weight bias running_mean running_var training momentum eps cudnn_enabled"
	layerNormArguments = "self normalized_shape weight bias eps=1e-5 cudnn_enable"
	scatterArguments   = "self dim index src value include_self=true"
	stridedArguments   = "size stride storage_offset=0"
	diagonalArguments  = "offset=0 dim1=0 dim2=1"
	bagArguments       = "weight indices offsets scale_grad_by_freq mode=0 sparse per_sample_weights include_last_offset padding_idx=-1"
	gridArguments      = "self grid interpolation_mode padding_mode align_corners"
)

var (
	same       = operator{identity, "self"}
	noDropout  = operator{dropout, dropoutArguments}
	reflecting = operator{pad, `self padding mode="reflect"`}
	multiplied = operator{mul, "self other " + SelfIsComplex + " " + OtherIsComplex}
	repeating  = operator{pad, `self padding mode="replicate"`}
)

// operators is every supported operator. docs/operators.md is generated from it.
var operators = map[string]operator{
	"alias": same, "clone": same, "contiguous": same, "detach": same, "lift_fresh": same, "lift_fresh_copy": same,
	"positive": same, "resolve_conj": same, "resolve_neg": same, "_to_copy": same,
	"to":      {identity, "self other copy"},
	"type_as": {identity, "self other"},
	"copy":    {copyOf, "self src"},

	"dropout": noDropout, "feature_dropout": noDropout, "alpha_dropout": noDropout, "feature_alpha_dropout": noDropout,
	"native_dropout": {dropout, dropoutArguments + "=true"},

	"acos": unary("Acos"), "acosh": unary("Acosh"), "asin": unary("Asin"), "asinh": unary("Asinh"),
	"atan": unary("Atan"), "atanh": unary("Atanh"), "bitwise_not": unary("BitwiseNot"), "cos": unary("Cos"), "cosh": unary("Cosh"),
	"erf": unary("Erf"), "exp": unary("Exp"), "expm1": unary("Expm1"), "log": unary("Log"), "log1p": unary("Log1p"),
	"neg": unary("Neg"), "reciprocal": unary("Reciprocal"), "sign": unary("Sign"), "sgn": unary("Sign"), "sin": unary("Sin"), "sinh": unary("Sinh"),
	"sqrt": unary("Sqrt"), "tan": unary("Tan"), "tanh": unary("Tanh"),
	"ceil": rounding((*call).ceil), "floor": rounding((*call).floor), "round": rounding((*call).round), "trunc": rounding((*call).trunc),
	"isfinite": floatTest(1, (*call).isFinite), "isinf": floatTest(0, (*call).isInf), "isnan": floatTest(0, (*call).isNaN),
	"log2": logarithm(2), "log10": logarithm(10), "sinc": formula((*call).sinc),

	"erfc":        formula(func(c *call, x *graph.Node) *graph.Node { return c.sub(c.like(x, 1), c.op("Erf", x)) }),
	"exp2":        formula(func(c *call, x *graph.Node) *graph.Node { return c.op("Pow", c.like(x, 2), x) }),
	"frac":        formula(func(c *call, x *graph.Node) *graph.Node { return c.sub(x, c.trunc(x)) }),
	"logical_not": formula(func(c *call, x *graph.Node) *graph.Node { return c.op("Not", c.Cast(x, tensor.Bool)) }),
	"rsqrt":       formula(func(c *call, x *graph.Node) *graph.Node { return c.Map(graph.Rsqrt, x) }),
	"square":      formula(func(c *call, x *graph.Node) *graph.Node { return c.mul(x, x) }),
	"nan_to_num":  {nanToNum, "self nan=0 posinf neginf"},

	"bitwise_and": binary("BitwiseAnd"), "bitwise_or": binary("BitwiseOr"), "bitwise_xor": binary("BitwiseXor"),
	"__and__": binary("BitwiseAnd"), "__or__": binary("BitwiseOr"), "__xor__": binary("BitwiseXor"),
	"logical_and": logical("And"), "logical_or": logical("Or"), "logical_xor": logical("Xor"),
	"bitwise_left_shift": shift(true), "bitwise_right_shift": shift(false), "__lshift__": shift(true), "__rshift__": shift(false),
	"eq": comparison("Equal"), "ge": comparison("GreaterOrEqual"), "gt": comparison("Greater"), "le": comparison("LessOrEqual"), "lt": comparison("Less"),
	"greater": comparison("Greater"), "greater_equal": comparison("GreaterOrEqual"), "less": comparison("Less"), "less_equal": comparison("LessOrEqual"),
	"maximum": binary("Max"), "minimum": binary("Min"), "true_divide": binary("Div"),
	"atan2": ofTwo((*call).atan2), "copysign": ofTwo((*call).copySign), "hypot": ofTwo((*call).hypot), "xlogy": ofTwo((*call).xLogY),
	"addcdiv": addCombined("Div"), "addcmul": addCombined("Mul"),

	"add":          {add, "self other alpha=1"},
	"clamp":        {clamped("min", "max"), "self min max"},
	"clamp_max":    {clamped("min", "max"), "self max"},
	"clamp_min":    {clamped("min", "max"), "self min"},
	"clip":         {clamped("min", "max"), "self min max"},
	"div":          {div, "self other rounding_mode"},
	"divide":       {div, "self other rounding_mode"},
	"floor_divide": {floorDivide, "self other"},
	"fmod":         {fmod, "self other"},
	"lerp":         {lerp, "self end weight"},
	"logaddexp":    {logAddExp, "self other"},
	"logit":        {logit, "self eps"},
	"masked_fill":  {maskedFill, "self mask value"},
	"ne":           {notEqual, "self other"},
	"pow":          {pow, "self exponent"},
	"remainder":    {remainder, "self other"},
	"rsub":         {rsub, "self other alpha=1"},
	"sub":          {sub, "self other alpha=1"},
	"where":        {where, "condition self other"},

	"hardswish": unary("HardSwish"), "mish": unary("Mish"), "relu": unary("Relu"), "selu": unary("Selu"), "sigmoid": unary("Sigmoid"), "silu": unary("Swish"),
	"hardsigmoid": formula(hardSigmoid), "log_sigmoid": formula(logSigmoid), "hardshrink": shrink(false), "softshrink": shrink(true),
	"softmax": rowwise("Softmax"), "_softmax": rowwise("Softmax"), "log_softmax": rowwise("LogSoftmax"), "_log_softmax": rowwise("LogSoftmax"),

	"celu":          {withAlpha("Celu", "alpha"), "self alpha=1"},
	"elu":           {elu, "self alpha=1 scale=1 input_scale=1"},
	"gelu":          {gelu, `self approximate="none"`},
	"glu":           {glu, "self dim=-1"},
	"hardtanh":      {clamped("min_val", "max_val"), "self min_val=-1 max_val=1"},
	"leaky_relu":    {withAlpha("LeakyRelu", "negative_slope"), "self negative_slope=0.01"},
	"prelu":         {prelu, "self weight"},
	"relu6":         {clamped("min", "max"), "self min=0 max=6"},
	"softplus":      {softplus, "self beta=1 threshold=20"},
	"threshold":     {threshold, "self threshold value"},
	"_safe_softmax": {func(c *call) *graph.Node { return c.safeSoftmax(c.operand("self"), c.int("dim")) }, "self dim"},

	"item":                {item, "self"},
	"sym_numel":           {symNumel, "self"},
	"sym_size":            {symSize, "self dim"},
	"_assert_async":       {assert, "self assert_msg"},
	"_assert_scalar":      {assert, "self assert_msg"},
	"_local_scalar_dense": {item, "self"},

	"empty": allZeros, "empty_like": allZeros, "empty_permuted": allZeros, "empty_strided": allZeros, "new_empty": allZeros,
	"zeros": allZeros, "zeros_like": allZeros, "new_zeros": allZeros, "zero": allZeros,
	"ones": allOnes, "ones_like": allOnes, "new_ones": allOnes,
	"full": allEqual, "full_like": allEqual, "new_full": allEqual,
	"rand": drawn("RandomUniformLike"), "rand_like": drawn("RandomUniformLike"), "randn": drawn("RandomNormalLike"), "randn_like": drawn("RandomNormalLike"),

	"arange":        {arange, "start=0 end step=1"},
	"eye":           {eye, "n m"},
	"fill":          {filled("value"), "self value"},
	"linspace":      {linspace, "start end steps"},
	"one_hot":       {oneHot, "self num_classes=-1"},
	"randperm":      {randomPermutation, "n"},
	"scalar_tensor": {scalarTensor, "s"},

	"broadcast_tensors": {broadcastTensors, "tensors"},
	"broadcast_to":      {expand, "self size"},
	"cat":               {cat, "tensors dim=0"},
	"channel_shuffle":   {channelShuffle, "self groups"},
	"concat":            {cat, "tensors dim=0"},
	"concatenate":       {cat, "tensors dim=0"},
	"expand":            {expand, "self size implicit"},
	"expand_as":         {expandAs, "self other"},
	"flatten":           {flatten, "self start_dim=0 end_dim=-1"},
	"meshgrid":          {meshgrid, `tensors indexing="ij"`},
	"moveaxis":          {moveDim, "self source destination"},
	"movedim":           {moveDim, "self source destination"},
	"mT":                {transpose, "self dim0=-2 dim1=-1"},
	"numpy_T":           {reversed, "self"},
	"permute":           {permute, "self dims"},
	"pixel_shuffle":     {pixelShuffle, "self upscale_factor"},
	"pixel_unshuffle":   {pixelUnshuffle, "self downscale_factor"},
	"ravel":             formula((*call).flat),
	"repeat":            {repeat, "self repeats"},
	"repeat_interleave": {repeatInterleave, "self repeats dim output_size"},
	"reshape":           {view, "self shape"},
	"reshape_as":        {viewAs, "self other"},
	"squeeze":           {squeeze, "self dim"},
	"stack":             {stack, "tensors dim=0"},
	"swapaxes":          {transpose, "self axis0 axis1"},
	"swapdims":          {transpose, "self dim0 dim1"},
	"t":                 {reversed, "self"},
	"tile":              {repeat, "self dims"},
	"transpose":         {transpose, "self dim0 dim1"},
	"unflatten":         {unflatten, "self dim sizes"},
	"unsqueeze":         {unsqueeze, "self dim"},
	"view":              {view, "self size"},
	"view_as":           {viewAs, "self other"},
	"_unsafe_view":      {view, "self size"},

	"as_strided": viewing(asStrided, stridedArguments), "as_strided_scatter": scattering(asStrided, stridedArguments),
	"diagonal": viewing(diagonal, diagonalArguments), "diagonal_scatter": scattering(diagonal, diagonalArguments),
	"atleast_1d": ofRank(1), "atleast_2d": ofRank(2),
	"hstack": stackedAlong(1, 1), "vstack": stackedAlong(0, 2),
	"tril": triangle(false), "triu": triangle(true),
	"reflection_pad1d": reflecting, "reflection_pad2d": reflecting, "reflection_pad3d": reflecting,
	"replication_pad1d": repeating, "replication_pad2d": repeating, "replication_pad3d": repeating,

	"chunk":            {chunk, "self chunks dim=0"},
	"constant_pad_nd":  {pad, `self pad value mode="constant"`},
	"diag":             {diag, "self diagonal=0 dim1=0 dim2=1"},
	"diag_embed":       {diagEmbed, "self offset=0 dim1=-2 dim2=-1"},
	"diff":             {diff, "self n=1 dim=-1 prepend append"},
	"flip":             {flip, "self dims"},
	"narrow":           {narrow, "self dim start length"},
	"pad":              {pad, `self pad value mode="constant"`},
	"roll":             {roll, "self shifts dims"},
	"select":           {selectAt, "self dim index"},
	"select_scatter":   {selectScatter, "self src dim index"},
	"slice":            {slice, "self " + sliceArguments},
	"slice_scatter":    {sliceScatter, "self src " + sliceArguments},
	"split":            {split, "self split_size dim=0"},
	"split_with_sizes": {splitWithSizes, "self split_sizes dim=0"},
	"tensor_split":     {tensorSplit, "self sections indices dim=0"},
	"unbind":           {unbind, "self dim=0"},
	"unsafe_chunk":     {chunk, "self chunks dim=0"},
	"unsafe_split":     {split, "self split_size dim=0"},
	"unfold":           {unfold, "self dimension size step"},

	"argsort":        {argsort, "self dim=-1 descending stable"},
	"argwhere":       {nonzero, "self"},
	"bucketize":      {placeAmong("boundaries"), "self boundaries out_int32 right"},
	"embedding":      {embedding, "weight indices padding_idx scale_grad_by_freq sparse"},
	"embedding_bag":  {embeddingBag, bagArguments},
	"gather":         {gather, "self dim index sparse_grad"},
	"histc":          {histogram, "self bins=100 min=0 max=0"},
	"index":          {index, "self indices"},
	"index_add":      {indexWrite("add"), "self dim index source alpha=1"},
	"index_copy":     {indexWrite("none"), "self dim index source alpha=1"},
	"index_fill":     {indexWrite("none"), "self dim index value alpha=1"},
	"index_put":      {indexPut, "self indices values accumulate"},
	"index_select":   {indexSelect, "self dim index"},
	"isin":           {isIn, "elements test_elements test_element assume_unique invert"},
	"masked_scatter": {maskedScatter, "self mask source"},
	"masked_select":  {maskedSelect, "self mask"},
	"nonzero":        {nonzero, "self"},
	"nonzero_numpy":  {nonzeroTuple, "self"},
	"put":            {put, "self index source accumulate"},
	"scatter":        {scatter, scatterArguments + ` reduce="none"`},
	"scatter_add":    {scatter, scatterArguments + ` reduce="add"`},
	"scatter_reduce": {scatter, scatterArguments + " reduce"},
	"searchsorted":   {placeAmong("sorted_sequence"), "sorted_sequence self out_int32 right side"},
	"sort":           {sort, "self dim=-1 descending stable"},
	"take":           {take, "self index"},
	"take_along_dim": {takeAlongDim, "self indices dim"},
	"topk":           {topK, "self k dim=-1 largest=true sorted"},
	"_embedding_bag": {embeddingBag, bagArguments},
	"_unsafe_index":  {index, "self indices"},

	"all": quantifier("ReduceMin"), "any": quantifier("ReduceMax"), "max": extreme("Max"), "min": extreme("Min"),
	"argmax": argExtreme("Max"), "argmin": argExtreme("Min"), "cumprod": cumulative("CumProd"), "cumsum": cumulative("CumSum"),
	"cummax": runningExtreme(graph.Max), "cummin": runningExtreme(graph.Min),
	"std": spread(deviation), "std_mean": spread(deviation), "var": spread(variance), "var_mean": spread(variance),

	"amax":               reduction(by("ReduceMax"), ""),
	"amin":               reduction(by("ReduceMin"), ""),
	"linalg_norm":        reduction(normOfEither, "ord"),
	"linalg_vector_norm": reduction(vectorNorm, "ord=2"),
	"logsumexp":          reduction(by("ReduceLogSumExp"), ""),
	"mean":               reduction(by("ReduceMean"), ""),
	"norm":               reduction(vectorNorm, "p=2"),
	"prod":               reduction(by("ReduceProd"), ""),
	"sum":                reduction(by("ReduceSum"), ""),
	"aminmax":            {minAndMax, "self dim keepdim"},
	"cdist":              {distances, "x1 x2 p=2 compute_mode"},
	"cosine_similarity":  {cosineSimilarity, "x1 x2 dim=1 eps=1e-8"},
	"count_nonzero":      {func(c *call) *graph.Node { return c.reduced(countNonzero, c.self()) }, "self dim"},
	"logcumsumexp":       {logCumSumExp, "self dim"},
	"pairwise_distance":  {pairwiseDistance, "x1 x2 p=2 eps=1e-6 keepdim dim=-1"},
	"pdist":              {pairDistances, "self p=2"},
	"_pdist_forward":     {pairDistances, "self p=2"},
	"_cdist_forward":     {distances, "x1 x2 p compute_mode"},

	"batch_norm":                           {batchNorm, batchNormArguments},
	"group_norm":                           {groupNorm, "self num_groups weight bias eps=1e-5 cudnn_enabled"},
	"instance_norm":                        {instanceNorm, batchNormArguments + " use_input_stats"},
	"layer_norm":                           {layerNorm, layerNormArguments},
	"native_batch_norm":                    {batchNorm, batchNormArguments},
	"native_group_norm":                    {groupNorm, "self weight bias N C HxW group eps"},
	"native_layer_norm":                    {layerNorm, layerNormArguments},
	"rms_norm":                             {rmsNorm, "self normalized_shape weight eps"},
	"_native_batch_norm_legit":             {batchNorm, batchNormArguments},
	"_native_batch_norm_legit_no_training": {batchNorm, batchNormArguments},
	"_weight_norm":                         {weightNorm, "v g dim=0"},

	"bmm": product("mat2"), "dot": product("tensor"), "matmul": product("other"), "mm": product("mat2"), "mv": product("vec"), "vdot": product("other"),
	"addmm": productPlus("mat1", "mat2"), "addmv": productPlus("mat", "vec"), "baddbmm": productPlus("batch1", "batch2"),

	"bilinear":                     {bilinear, "input1 input2 weight bias"},
	"einsum":                       {einsum, "equation tensors path"},
	"linear":                       {linear, "self weight bias"},
	"outer":                        {outer, "self vec2"},
	"scaled_dot_product_attention": {attention, "query key value attn_mask dropout_p=0 is_causal scale enable_gqa"},
	"tensordot":                    {tensorDot, "self other dims_self dims_other"},
	"_grouped_mm":                  {groupedProduct, "self mat2 offs"},

	"mul": multiplied, "multiply": multiplied,
	"abs":     {abs, "self " + SelfIsComplex},
	"angle":   {angle, "self " + SelfIsComplex},
	"complex": {fromParts, "real imag"},
	"polar":   {polar, "abs angle"},

	"fft_fft": fft.along("-1"), "fft_ifft": ifft.along("-1"), "fft_rfft": rfft.along("-1"), "fft_irfft": irfft.along("-1"),
	"fft_fft2": fft.along("[-2,-1]"), "fft_ifft2": ifft.along("[-2,-1]"), "fft_rfft2": rfft.along("[-2,-1]"), "fft_irfft2": irfft.along("[-2,-1]"),
	"fft_fftn": fft.along(""), "fft_ifftn": ifft.along(""), "fft_rfftn": rfft.along(""), "fft_irfftn": irfft.along(""),
	"_fft_c2c": coreTransform("forward"), "_fft_r2c": coreTransform("forward=true onesided"), "_fft_c2r": coreTransform("onesided=true"),
	"hamming_window": raisedCosine("alpha=0.54 beta=0.46"), "hann_window": raisedCosine("alpha=0.5 beta=0.5"),
	"stft": {stft, "self n_fft hop_length win_length window normalized onesided=true return_complex"},

	"gru": gru.stack(), "lstm": lstm.stack(), "rnn_relu": rnnRelu.stack(), "rnn_tanh": rnnTanh.stack(),
	"gru_cell": gru.cell(), "lstm_cell": lstm.cell(), "rnn_relu_cell": rnnRelu.cell(), "rnn_tanh_cell": rnnTanh.cell(),

	"conv1d": convolution, "conv2d": convolution, "conv3d": convolution, "convolution": convolution,
	"conv_transpose1d": transposedConvolution, "conv_transpose2d": transposedConvolution, "conv_transpose3d": transposedConvolution,
	"avg_pool1d": averagePool(1), "avg_pool2d": averagePool(2), "avg_pool3d": averagePool(3),
	"max_pool1d": maxPool(1), "max_pool2d": maxPool(2), "max_pool3d": maxPool(3),
	"max_pool1d_with_indices": maxPool(1), "max_pool2d_with_indices": maxPool(2), "max_pool3d_with_indices": maxPool(3),
	"adaptive_avg_pool1d": adaptivePool(graph.Add, 1), "adaptive_avg_pool2d": adaptivePool(graph.Add, 2), "adaptive_avg_pool3d": adaptivePool(graph.Add, 3),
	"adaptive_max_pool1d": adaptivePool(graph.Max, 1), "adaptive_max_pool2d": adaptivePool(graph.Max, 2), "adaptive_max_pool3d": adaptivePool(graph.Max, 3),
	"_adaptive_avg_pool2d": adaptivePool(graph.Add, 2), "_adaptive_avg_pool3d": adaptivePool(graph.Add, 3),

	"upsample_nearest1d": upsample(nearest), "upsample_nearest2d": upsample(nearest), "upsample_nearest3d": upsample(nearest),
	"upsample_linear1d": upsample(linearly), "upsample_bilinear2d": upsample(linearly), "upsample_trilinear3d": upsample(linearly),
	"_upsample_nearest_exact1d": upsample(nearestExact), "_upsample_nearest_exact2d": upsample(nearestExact), "_upsample_nearest_exact3d": upsample(nearestExact),
	"upsample_bicubic2d": upsample(cubically), "_upsample_bilinear2d_aa": upsample(linearlyAA), "_upsample_bicubic2d_aa": upsample(cubicallyAA),

	"affine_grid_generator": {affineGrid, "theta size align_corners"},
	"col2im":                {col2im, "self output_size kernel_size dilation padding stride"},
	"grid_sampler":          {gridSample, gridArguments},
	"grid_sampler_2d":       {gridSample, gridArguments},
	"grid_sampler_3d":       {gridSample, gridArguments},
	"im2col":                {im2col, "self kernel_size dilation padding stride"},
}
