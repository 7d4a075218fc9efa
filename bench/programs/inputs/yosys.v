// An arithmetic unit with an accumulator, for Yosys to synthesise to gates.
module top #(parameter W = 36) (input clk, input [1:0] op, input [W-1:0] a, b, output reg [2*W-1:0] y, acc);
  always @* case (op)
    0: y = a + b;
    1: y = a * b;
    2: y = a << b[2:0];
    default: y = a ^ b;
  endcase
  always @(posedge clk) acc <= acc + y;
endmodule
