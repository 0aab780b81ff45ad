module {
  func.func @main(%arg0: tensor<2x2xf32> {atoll.name = "x"}, %arg1: tensor<2xf32> {atoll.state = "total"}) -> (tensor<2xf32> {atoll.name = "y"}, tensor<2xf32> {atoll.state = "total"}) attributes {atoll.signature = "serving_default"} {
    %c = stablehlo.constant dense<0> : tensor<i32>
    %c_0 = stablehlo.constant dense<2> : tensor<i32>
    %c_1 = stablehlo.constant dense<1> : tensor<i32>
    %0:2 = "stablehlo.while"(%c, %arg1) ({
    ^bb0(%arg2: tensor<i32>, %arg3: tensor<2xf32>):
      %1 = "stablehlo.compare"(%arg2, %c_0) {comparison_direction = #stablehlo<comparison_direction LT>} : (tensor<i32>, tensor<i32>) -> tensor<i1>
      stablehlo.return %1 : tensor<i1>
    }, {
    ^bb0(%arg2: tensor<i32>, %arg3: tensor<2xf32>):
      %c_2 = stablehlo.constant dense<0> : tensor<i32>
      %1 = stablehlo.dynamic_slice %arg0, %arg2, %c_2, sizes = [1, 2] : (tensor<2x2xf32>, tensor<i32>, tensor<i32>) -> tensor<1x2xf32>
      %2 = stablehlo.reshape %1 : (tensor<1x2xf32>) -> tensor<2xf32>
      %cst = stablehlo.constant dense<5.000000e-01> : tensor<2xf32>
      %3 = stablehlo.multiply %cst, %arg3 : tensor<2xf32>
      %4 = stablehlo.add %3, %2 : tensor<2xf32>
      %5 = stablehlo.add %arg2, %c_1 : tensor<i32>
      stablehlo.return %5, %4 : tensor<i32>, tensor<2xf32>
    }) : (tensor<i32>, tensor<2xf32>) -> (tensor<i32>, tensor<2xf32>)
    return %0#1, %0#1 : tensor<2xf32>, tensor<2xf32>
  }
}
