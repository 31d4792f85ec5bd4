#a = loc("f"("m.py":1:2 to 3:4))
#dims = array<i64: 0>
module @m attributes {n = 8 : i32, xla.sdy.sharding = "#sdy.sharding<@g, [{\22x\22}]>", mhlo.sharding = "{{replicated}, {maximal device=0}}", "e\0A" = -1.5e+00 : f32} {
  sdy.mesh @g = <["x"=4], device_ids=[3, 2, 1, 0]>
  func.func private @f(%x: tensor<4xf32> {mhlo.sharding = "{devices=[2,2]<=[2,2]T(1,0) last_tile_dim_replicate}"} loc(#a)) -> (tensor<f32> {u}) {
    %c = stablehlo.constant dense<0xFF800000> : tensor<f32> // A comment.
    %d = stablehlo.constant dense<[[true], [false]]> : tensor<2x1xi1>
    %e = stablehlo.constant dense<"0x0100"> : tensor<1xi16> loc(fused<"k">[#a, callsite(#b at unknown)])
    %0 = stablehlo.slice %x [0:4:2] : (tensor<4xf32>) -> tensor<2xf32>
    %1 = stablehlo.dot_general %x, %x, contracting_dims = [0] x [0], algorithm = <t = bf16> : (tensor<4xf32>, tensor<4xf32>) -> tensor<f32>
    %2 = stablehlo.convolution(%x, %x) dim_numbers = [b, 0, f]x[0, i, o]->[b, 0, f], window = {pad = [[1, 1]]} : tensor<4xf32>
    %3 = stablehlo.reduce(%x init: %c) across dimensions = [0] : (tensor<4xf32>, tensor<f32>) -> tensor<f32>
      reducer(%p: tensor<f32>, %q: tensor<f32>) { stablehlo.return %p : tensor<f32> }
    %4:2 = stablehlo.while(%i = %c, %j = %c) : tensor<f32>, tensor<f32> cond { stablehlo.return } do { stablehlo.return }
    %5 = sdy.manual_computation(%x) in_shardings=[<@g, [{"x":(1)2, ?}p1], unreduced={"x"}>] manual_axes={"x"} (%b: tensor<1xf32>) {
      %6 = "a.b"(%b, %4#1) <{k = #stablehlo<kind A>, d = #dims, o = #x.y<(a) -> "b">}> ({
      ^bb0(%t: tuple<!stablehlo.token>):
      }) : (tensor<1xf32>, tensor<f32>) -> tensor<1xf32>
      sdy.return %6 : tensor<1xf32>
    } : (tensor<4xf32>) -> tensor<4xf32>
    %7 = stablehlo.reduce_precision %3, format = e5m2 : tensor<f32> loc(#b)
    return %7 : tensor<f32>
  }
}
#b = loc("g"(callsite("/site-packages/l.py":9:1 at #a)))
