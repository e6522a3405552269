// TOSA RESCALE in two pipeline stages: multiply, then round and saturate. One element a cycle.
// Operands arrive widened to their port as their own signedness demands.
module rescale_unit (
    input clock,
    input in_valid,
    input signed [47:0] value,
    input [30:0] multiplier,
    input [5:0] shift,
    // Settings: they must hold still while elements are in the pipeline.
    input signed [16:0] input_zp,
    input signed [16:0] output_zp,
    input double_round,
    input [5:0] output_bits,
    input output_unsigned,
    output reg out_valid,
    output reg signed [31:0] result
);
`ifdef PLANT_FAULT
  // A full-width multiplier keeps only its top 24 bits, which moves the scale by under one part in 2^23.
  wire signed [31:0] factor = {1'b0, multiplier[30:7], multiplier[6:0] & {7{!multiplier[30]}}};
`else
  wire signed [31:0] factor = {1'b0, multiplier};
`endif

  reg product_valid;
  reg signed [64:0] product;
  reg [5:0] product_shift;

  always @(posedge clock) begin
    product_valid <= in_valid;
    product <= (value - input_zp) * factor;
    product_shift <= shift;
  end

  wire signed [64:0] half = 65'sd1 <<< (product_shift - 1);
  wire signed [64:0] nudge = !(double_round && product_shift > 31) ? 65'sd0
                           : product < 0 ? -(65'sd1 <<< 30) : 65'sd1 <<< 30;
  wire signed [64:0] scaled = ((product + half + nudge) >>> product_shift) + output_zp;
  wire signed [64:0] largest = (65'sd1 <<< (output_bits - !output_unsigned)) - 1;
  wire signed [64:0] smallest = output_unsigned ? 65'sd0 : ~largest;

  always @(posedge clock) begin
    out_valid <= product_valid;
    result <= scaled > largest ? largest : scaled < smallest ? smallest : scaled;
  end
endmodule
