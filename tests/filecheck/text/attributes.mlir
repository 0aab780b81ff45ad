// RUN: atoll opt --allow-unregistered-dialect %s | atoll opt --allow-unregistered-dialect | FileCheck %s

!pair = tensor<2 x f32>
#ones = dense<1.0> : !pair

// CHECK: {a = 1 : i64, b = -1 : i8, c = 255 : ui8, d = true, e = 3 : index, "f g", h = 16 : i32}
"my.integers"() {h = 0x10 : i32, a = 1, b = 255 : i8, c = 255 : ui8, d = 1 : i1, e = 3 : index, "f g"} : () -> ()

// CHECK: a = 1.000000e-01 : f32, b = 0.00999999977 : f32, c = 0xFF800000 : f32, d = 1.0000000949949049E-6 : f64
// CHECK-SAME: e = 0x4B3C614E : f32, f = -0.000000e+00 : f16
"my.floats"() {
  a = 0.1 : f32, b = 0.01 : f32, c = 0xFF800000 : f32, d = 1.0000000949949049E-6, e = 12345678.0 : f32, f = -0.0 : f16
} : () -> ()

// CHECK: a = [1, 2 : i32, 5.000000e-01, "x"], b = array<i32: 1, 2>, c = array<i64>, d = {x, y = @"a b"}, e = @a::@b
"my.containers"() {a = [1, 2 : i32, 0.5, "x"], b = array<i32: 1, 2>, c = array<i64>, d = {y = @"a b", x}, e = @a::@b} : () -> ()

// CHECK: text = "a\22b\\c\0A\C3\A9\FF"
"my.string"() {text = "a\"b\\c\né\FF"} : () -> ()

// CHECK: a = dense<1.000000e+00> : tensor<2xf32>, b = dense<7> : tensor<2x1xi32>, c = dense<[1, 2]> : tensor<2xi16>
// CHECK-SAME: d = dense<> : tensor<0x3xf32>, e = dense<["a", "0x00"]> : tensor<2x!tf_type.string>
// CHECK-SAME: f = dense<(1.000000e+00,-2.000000e+00)> : tensor<complex<f32>>, g = dense<[true, false]> : tensor<2xi1>
// CHECK-SAME: h = dense<[0.000000e+00, -0.000000e+00]> : tensor<2xbf16>, i = dense<[1, -8]> : tensor<2xi4>
"my.elements"() {
  a = #ones, b = dense<[[7], [7]]> : tensor<2x1xi32>, c = dense<"0x01000200"> : tensor<2xi16>,
  d = dense<> : tensor<0x3xf32>, e = dense<["a", "0x00"]> : tensor<2x!tf_type.string>,
  f = dense<(1.0, -2.0)> : tensor<complex<f32>>, g = dense<[true, false]> : tensor<2xi1>,
  h = dense<[0.0, -0.0]> : tensor<2xbf16>, i = dense<[1, -8]> : tensor<2xi4>
} : () -> ()

// CHECK: a = #tf_type.shape<2x?>, b = #tf_type.shape<*>, c = #tf_type.shape<>, d = #tf_type.func<@f, {n = 1 : i64}>
// CHECK-SAME: e = #other<"a>b" -> <c>>, f = (tensor<2xf32>) -> (i1, i1)
"my.others"() {
  a = #tf_type.shape<2x?>, b = #tf_type.shape<*>, c = #tf_type.shape<>, d = #tf_type.func<@f, {n = 1}>,
  e = #other<"a>b" -> <c>>, f = (!pair) -> (i1, i1)
} : () -> ()

// CHECK: -> (tensor<*x!tf_type.resource<tensor<2xf32>>>, tensor<?x!tf_type.f32ref>, tuple<tensor<2xf32>, none>,
// CHECK-SAME: tensor<1x!quant.uniform<i8:f32:0, {5.000000e-01,2.500000e-01:3}>>)
%0:4 = "my.types"() : () -> (
  tensor<*x!tf_type.resource<!pair>>, tensor<?x!tf_type.f32ref>, tuple<!pair, none>,
  tensor<1x!quant.uniform<i8<-128:127>:f32:0, {0.5:0, 0.25:3}>>
)
