package ops

// recurrentOperators carry a state along a sequence.
var recurrentOperators = map[string]operator{
	"GRU":                                {gru, 6, recurrentOptions + " layout linear_before_reset output_sequence"},
	"LSTM":                               {lstm, 8, recurrentOptions + " input_forget layout output_sequence"},
	"RNN":                                {rnn, 6, recurrentOptions + " layout output_sequence"},
	"com.microsoft::DynamicQuantizeLSTM": {dynamicQuantizeLSTM, 12, recurrentOptions + " input_forget"},

	"CausalConvWithState":                {causalConv, 4, "activation dilation"},
	"LinearAttention":                    {linearAttention, 6, linearAttentionOptions + " v_num_heads"},
	"com.microsoft::CausalConvWithState": {causalConv, 4, "activation dilation ndim"},
	"com.microsoft::LinearAttention":     {linearAttention, 6, linearAttentionOptions},
}

const (
	recurrentOptions       = "activation_alpha activation_beta activations clip direction hidden_size"
	linearAttentionOptions = "chunk_size kv_num_heads q_num_heads scale update_rule"
)
