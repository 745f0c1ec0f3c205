; The spellings of several versions of LLVM, side by side.
source_filename = "sample.c"
target triple = "x86_64-pc-linux-gnu"

%struct.row = type { i8, i32, [4 x double] }

@table = dso_local global %struct.row { i8 1, i32 -2, [4 x double] zeroinitializer }, align 8
@"quoted name" = internal constant <{ ptr, [2 x i8] }> <{ ptr getelementptr inbounds nuw (i8, ptr @table, i64 4), [2 x i8] c"a\0A" }>
@mine = thread_local global float 0x3FB99999A0000000
@other = weak alias i32, ptr @table
@llvm.global_ctors = appending global [1 x { i32, ptr, ptr }] [{ i32, ptr, ptr } { i32 101, ptr @start, ptr null }]

declare void @start()

define i32 @sum(ptr noalias noundef readonly captures(none) %rows, i32 %n) #0 !dbg !2 {
entry:
  %slot = alloca i32, align 4
  call void @llvm.lifetime.start.p0(i64 4, ptr %slot)
  br label %head

head:
  %i = phi i32 [ 0, %entry ], [ %next, %body ]
  %total = phi i32 [ 0, %entry ], [ %added, %body ]
  %more = icmp samesign slt i32 %i, %n, !dbg !3
  %likely = call i1 @llvm.expect.i1(i1 %more, i1 true)
  br i1 %likely, label %body, label %done

body:
  %field = getelementptr inbounds %struct.row, ptr %rows, i32 %i, i32 1
  %item = load i32, ptr %field, align 4, !tbaa !4, !dbg !3
  %added = add nsw i32 %total, %item
  %next = or disjoint i32 %i, 1
  br label %head, !llvm.loop !9

done:
  call void @llvm.lifetime.end.p0(ptr %slot)
  ret i32 %total
}

define { i64, double } @pair(i8 signext %0, ptr nocapture byval(%struct.row) align 8 %1, ...) {
  %3 = load double, ptr %1
  %4 = call double @llvm.fmuladd.f64(double %3, double 2.5e+00, double %3)
  %5 = insertvalue { i64, double } { i64 7, double poison }, double %4, 1
  switch i8 %0, label %6 [
    i8 -1, label %7
  ], !prof !12
6:
  ret { i64, double } %5
7:
  indirectbr ptr blockaddress(@pair, %6), [label %6]
}

define <4 x i32> @lanes(<4 x i32> %v, ptr %p) {
  %scaled = mul <4 x i32> %v, splat (i32 3)
  %turned = shufflevector <4 x i32> %scaled, <4 x i32> poison, <4 x i32> <i32 3, i32 poison, i32 1, i32 0>
  %total = call i32 @llvm.vector.reduce.add.v4i32(<4 x i32> %turned)
  %swapped = cmpxchg weak ptr %p, i32 0, i32 %total release acquire, align 4
  %small = load half, ptr %p
  %quad = fpext half %small to fp128
  store fp128 %quad, ptr %p
  %wide = load i136, ptr %p
  %flipped = xor i136 %wide, -2
  store i136 %flipped, ptr %p
  ret <4 x i32> %turned

dead:
  %caught = landingpad { ptr, i32 } cleanup
  resume { ptr, i32 } %caught
}

attributes #0 = { noinline nounwind memory(argmem: read) "target-cpu"="x86-64" }

!1 = !DIFile(filename: "sample.c", directory: ".")
!2 = distinct !DISubprogram(name: "sum", scope: !1, file: !1, line: 10)
!3 = !DILocation(line: 12, column: 5, scope: !2)
!4 = !{!5, !6, i64 4}
!5 = !{!"row", !7, i64 0, !6, i64 4}
!6 = !{!"int", !7, i64 0}
!7 = !{!"omnipotent char", !8, i64 0}
!8 = !{!"Simple C/C++ TBAA"}
!9 = distinct !{!9, !3, !10, !11}
!10 = !{!"llvm.loop.mustprogress"}
!11 = !{!"llvm.loop.unroll.count", i32 4}
!12 = !{!"branch_weights", i32 90, i32 10}
