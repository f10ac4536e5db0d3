package ops

import (
	"maps"

	"github.com/aotpack/aotpack/aot/internal/graph"
)

// A definition builds an operator's first output, and gives any others to the call.
type definition func(c *call) *graph.Node

// An operator is a row of the table. One definition serves every opset.
type operator struct {
	define     definition
	inputs     int    // at most
	attributes string // all that it knows, separated by spaces
}

const variadic = -1

const (
	legacyBroadcast = "axis broadcast"
	reduceOptions   = "axes keepdims noop_with_empty_axes"
	windowOptions   = "auto_pad dilations kernel_shape pads strides"
	normOptions     = "axis epsilon stash_type"
)

// operators is every supported operator. docs/operators.md is generated from it.
var operators = joined(standardOperators, randomOperators, controlOperators, quantizedOperators, fusedOperators, recurrentOperators, sizedOperators)

func joined(tables ...map[string]operator) map[string]operator {
	all := map[string]operator{}
	for _, table := range tables {
		maps.Copy(all, table)
	}
	return all
}

var standardOperators = map[string]operator{
	"Abs":        {unary(graph.Abs), 1, ""},
	"Acos":       {unary(graph.Acos), 1, ""},
	"Acosh":      {unary(graph.Acosh), 1, ""},
	"Asin":       {unary(graph.Asin), 1, ""},
	"Asinh":      {unary(graph.Asinh), 1, ""},
	"Atan":       {unary(graph.Atan), 1, ""},
	"Atanh":      {unary(graph.Atanh), 1, ""},
	"BitwiseNot": {unary(graph.Not), 1, ""},
	"Ceil":       {unary(graph.Ceil), 1, ""},
	"Cos":        {unary(graph.Cos), 1, ""},
	"Cosh":       {unary(graph.Cosh), 1, ""},
	"Erf":        {unary(graph.Erf), 1, ""},
	"Exp":        {unary(graph.Exp), 1, ""},
	"Expm1":      {unary(graph.Expm1), 1, ""},
	"Floor":      {unary(graph.Floor), 1, ""},
	"IsNaN":      {unary(graph.IsNaN), 1, ""},
	"Log":        {unary(graph.Log), 1, ""},
	"Log1p":      {unary(graph.Log1p), 1, ""},
	"Neg":        {unary(graph.Neg), 1, ""},
	"Not":        {unary(graph.Not), 1, ""},
	"Round":      {unary(graph.Round), 1, ""},
	"Sigmoid":    {unary(graph.Sigmoid), 1, ""},
	"Sin":        {unary(graph.Sin), 1, ""},
	"Sinh":       {unary(graph.Sinh), 1, ""},
	"Sqrt":       {unary(graph.Sqrt), 1, ""},
	"Tan":        {unary(graph.Tan), 1, ""},
	"Tanh":       {unary(graph.Tanh), 1, ""},
	"IsInf":      {isInf, 1, "detect_negative detect_positive"},
	"Reciprocal": {reciprocal, 1, ""},
	"Sign":       {sign, 1, ""},

	"Add":            {arithmetic(graph.Add), 2, legacyBroadcast},
	"And":            {arithmetic(graph.And), 2, legacyBroadcast},
	"BitwiseAnd":     {arithmetic(graph.And), 2, ""},
	"BitwiseOr":      {arithmetic(graph.Or), 2, ""},
	"BitwiseXor":     {arithmetic(graph.Xor), 2, ""},
	"Div":            {arithmetic(graph.Div), 2, legacyBroadcast},
	"Equal":          {arithmetic(graph.Equal), 2, legacyBroadcast},
	"Greater":        {swapped(graph.Less), 2, legacyBroadcast},
	"GreaterOrEqual": {swapped(graph.LessEqual), 2, ""},
	"Less":           {arithmetic(graph.Less), 2, legacyBroadcast},
	"LessOrEqual":    {arithmetic(graph.LessEqual), 2, ""},
	"Mul":            {arithmetic(graph.Mul), 2, legacyBroadcast},
	"Or":             {arithmetic(graph.Or), 2, legacyBroadcast},
	"Sub":            {arithmetic(graph.Sub), 2, legacyBroadcast},
	"Xor":            {arithmetic(graph.Xor), 2, legacyBroadcast},
	"BitShift":       {bitShift, 2, "direction"},
	"Mod":            {mod, 2, "fmod"},
	"Pow":            {pow, 2, legacyBroadcast},
	"Max":            {folded(graph.Max), variadic, ""},
	"Mean":           {meanOfInputs, variadic, ""},
	"Min":            {folded(graph.Min), variadic, ""},
	"Sum":            {folded(graph.Add), variadic, ""},
	"BitCast":        {bitCast, 1, "to"},
	"Cast":           {cast, 1, "round_mode saturate to"},
	"CastLike":       {castLike, 2, "round_mode saturate"},
	"Clip":           {clip, 3, "max min"},
	"Dropout":        {dropout, 3, "is_test ratio seed"},
	"Identity":       {identity, 1, ""},
	"Where":          {where, 3, ""},

	"Celu":            {activation(celu), 1, "alpha"},
	"Elu":             {activation(elu), 1, "alpha"},
	"GeGLU":           {glu(gelu), 2, "approximate"},
	"Gelu":            {activation(gelu), 1, "approximate"},
	"HardSigmoid":     {activation(hardSigmoid), 1, "alpha beta"},
	"HardSwish":       {activation(hardSwish), 1, ""},
	"LeakyRelu":       {activation(leakyRelu), 1, "alpha"},
	"Mish":            {activation(mish), 1, ""},
	"PRelu":           {pRelu, 2, ""},
	"Relu":            {relu, 1, ""},
	"Selu":            {activation(selu), 1, "alpha gamma"},
	"Shrink":          {shrink, 1, "bias lambd"},
	"Softplus":        {activation(softplus), 1, ""},
	"Softsign":        {activation(softsign), 1, ""},
	"SwiGLU":          {glu(swish(1)), 2, "alpha"},
	"Swish":           {activation(swish(1)), 1, "alpha"},
	"ThresholdedRelu": {activation(thresholdedRelu), 1, "alpha"},

	"Constant":        {constant, 0, "value value_float value_floats value_int value_ints value_string value_strings"},
	"ConstantOfShape": {constantOfShape, 1, "value"},
	"EyeLike":         {eyeLike, 1, "dtype k"},
	"Range":           {rangeOf, 3, "stash_type"},

	"CenterCropPad": {centerCropPad, 2, "axes"},
	"Concat":        {concat, variadic, "axis"},
	"DepthToSpace":  {depthToSpace, 1, "blocksize mode"},
	"Expand":        {expand, 2, ""},
	"Flatten":       {flatten, 1, "axis"},
	"Pad":           {pad, 4, "mode paddings pads value"},
	"Reshape":       {reshape, 2, "allowzero shape"},
	"Shape":         {shapeOf, 1, "end start"},
	"Size":          {sizeOf, 1, ""},
	"Slice":         {slice, 5, "axes ends starts"},
	"SpaceToDepth":  {spaceToDepth, 1, "blocksize mode"},
	"Split":         {split, 2, "axis num_outputs split"},
	"Squeeze":       {squeeze, 2, "axes"},
	"Tile":          {tile, 2, ""},
	"Transpose":     {transpose, 1, "perm"},
	"Trilu":         {trilu, 2, "upper"},
	"Unsqueeze":     {unsqueeze, 2, "axes"},

	"Gather":          {gather, 2, "axis"},
	"GatherElements":  {gatherElements, 2, "axis"},
	"GatherND":        {gatherND, 2, "batch_dims"},
	"OneHot":          {oneHot, 3, "axis"},
	"ReverseSequence": {reverseSequence, 2, "batch_axis time_axis"},
	"Scatter":         {scatterElements, 3, "axis"},
	"ScatterElements": {scatterElements, 3, "axis reduction"},
	"ScatterND":       {scatterND, 3, "reduction"},
	"TensorScatter":   {tensorScatter, 3, "axis mode"},
	"TopK":            {topK, 2, "axis k largest sorted"},

	"ArgMax":          {argExtreme(true), 1, "axis keepdims select_last_index"},
	"ArgMin":          {argExtreme(false), 1, "axis keepdims select_last_index"},
	"CumProd":         {cumulative(graph.Mul), 2, "exclusive reverse"},
	"LogCumSumExp":    {logCumSumExp, 1, "axis"},
	"CumSum":          {cumulative(graph.Add), 2, "exclusive reverse"},
	"Hardmax":         {rowwise(hardmax), 1, "axis"},
	"LogSoftmax":      {rowwise(logSoftmax), 1, "axis"},
	"ReduceL1":        {reduction(normL1), 2, reduceOptions},
	"ReduceL2":        {reduction(inFloats(normL2)), 2, reduceOptions},
	"ReduceLogSum":    {reduction(inFloats(logSum)), 2, reduceOptions},
	"ReduceLogSumExp": {reduction(inFloats(logSumExp)), 2, reduceOptions},
	"ReduceMax":       {reduction(by(graph.Max)), 2, reduceOptions},
	"ReduceMean":      {reduction((*call).mean), 2, reduceOptions},
	"ReduceMin":       {reduction(by(graph.Min)), 2, reduceOptions},
	"ReduceProd":      {reduction(by(graph.Mul)), 2, reduceOptions},
	"ReduceSum":       {reduction(by(graph.Add)), 2, reduceOptions},
	"ReduceSumSquare": {reduction(sumSquare), 2, reduceOptions},
	"Softmax":         {rowwise(softmax), 1, "axis"},

	"BatchNormalization":        {batchNorm, 5, "epsilon is_test momentum spatial training_mode"},
	"GroupNormalization":        {groupNorm, 3, "epsilon num_groups stash_type"},
	"InstanceNormalization":     {instanceNorm, 3, "epsilon"},
	"LRN":                       {localResponseNorm, 1, "alpha beta bias size"},
	"LayerNormalization":        {layerNorm, 3, normOptions},
	"LpNormalization":           {lpNorm, 1, "axis p"},
	"MeanVarianceNormalization": {meanVarianceNorm, 1, "axes epsilon"},
	"RMSNormalization":          {rmsNorm, 2, normOptions},

	"Det":             {determinant, 1, ""},
	"Einsum":          {einsum, variadic, "equation"},
	"Gemm":            {gemm, 3, "alpha beta broadcast transA transB"},
	"GroupedMatMul":   {groupedMatMul, 4, "transB"},
	"MatMul":          {matMul, 2, ""},
	"RotaryEmbedding": {rotaryEmbedding, 4, "interleaved num_heads rotary_embedding_dim"},
	"Attention": {attention, 7, "is_causal kv_num_heads left_window_size q_num_heads qk_matmul_output_mode " +
		"right_window_size scale softcap softmax_precision"},

	"AveragePool":       {averagePool, 1, windowOptions + " ceil_mode count_include_pad"},
	"Col2Im":            {col2Im, 3, "dilations pads strides"},
	"Conv":              {conv, 3, windowOptions + " group"},
	"ConvTranspose":     {convTranspose, 3, windowOptions + " group output_padding output_shape"},
	"DeformConv":        {deformConv, 5, "dilations group kernel_shape offset_group pads strides"},
	"GlobalAveragePool": {globalPool((*call).mean), 1, ""},
	"GlobalLpPool":      {globalPool(normLp), 1, "p"},
	"GlobalMaxPool":     {globalPool(by(graph.Max)), 1, ""},
	"LpPool":            {lpPool, 1, windowOptions + " ceil_mode p"},
	"MaxPool":           {maxPool, 1, windowOptions + " ceil_mode storage_order"},
	"MaxRoiPool":        {maxRoiPool, 2, "pooled_shape spatial_scale"},
	"MaxUnpool":         {maxUnpool, 3, "kernel_shape pads strides"},
	"RoiAlign":          {roiAlign, 3, "coordinate_transformation_mode mode output_height output_width sampling_ratio spatial_scale"},

	"BlackmanWindow":  {blackmanWindow, 1, "output_datatype periodic"},
	"DFT":             {dft, 3, "axis inverse onesided"},
	"HammingWindow":   {hammingWindow, 1, "alpha beta output_datatype periodic"},
	"HannWindow":      {hannWindow, 1, "output_datatype periodic"},
	"MelWeightMatrix": {melWeightMatrix, 5, "output_datatype"},
	"STFT":            {stft, 4, "onesided"},

	"NegativeLogLikelihoodLoss": {negativeLogLikelihood, 3, "ignore_index reduction"},
	"SoftmaxCrossEntropyLoss":   {softmaxCrossEntropy, 3, "ignore_index reduction"},

	"Pack":   {pack, 1, "axis bits group_size output_type radix"},
	"Unpack": {unpack, 2, "axis bits group_size radix"},

	"AffineGrid": {affineGrid, 2, "align_corners"},
	"GridSample": {gridSample, 2, "align_corners mode padding_mode"},
	"Upsample":   {resize, 2, "mode scales"},
	"Resize": {resize, 4, "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside " +
		"extrapolation_value keep_aspect_ratio_policy mode nearest_mode"},
}
